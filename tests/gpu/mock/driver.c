// A Vulkan driver that hands every call to lavapipe, but reports a discrete GPU, has a heap that
// can fill, and can be lost. LAVAPIPE is defined as the path of lavapipe's library. The tests steer
// it through `mock_state`, whose fields __init__.py repeats.
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <vulkan/vulkan.h>

struct {
    uint64_t heap_bytes;      // An allocation that would pass this fails.
    uint64_t allocated_bytes;
    uint64_t refusals;        // Allocations that have failed.
    uint64_t drains;          // Waits for a busy GPU's newest submit, which leave it without work.
    uint64_t busy;            // If set, no submit is seen to finish until the host waits for it.
    uint64_t lost_in;         // The calls that report a lost device, as a sum of the bits below.
    uint64_t skips_kernels;   // If set, a dispatch is recorded as nothing, so it takes no time.
    uint64_t drops_in;        // Counts submits down. The one that takes it to 0 runs no command.
    volatile uint64_t hangs;  // While it is set, no submit is seen to finish, even by a wait.
    uint64_t is_integrated;   // If set before the device opens, it poses as an integrated GPU.
} mock_state = {.heap_bytes = UINT64_MAX};

enum { LOST_IN_SUBMIT = 1, LOST_IN_WAIT = 2, LOST_IN_BUFFER = 4, LOST_IN_ENCODER = 8 };

static struct Allocation {
    VkDeviceMemory memory;
    VkDeviceSize size;
    struct Allocation *next;
} *allocations;
static pthread_mutex_t allocations_lock = PTHREAD_MUTEX_INITIALIZER;

// wgpu numbers its submits with one timeline semaphore.
static _Atomic uint64_t newest_submit, newest_awaited;
// A host that asks this often in a row, with no submit between, is waiting. Otherwise it asks at most
// once for each command of a batch.
enum { QUESTIONS_IN_A_WAIT = 270 };
static _Atomic uint64_t questions;

#define WRAPPED(X) \
    X(GetDeviceProcAddr) X(GetPhysicalDeviceProperties) X(GetPhysicalDeviceProperties2) \
    X(AllocateMemory) X(FreeMemory) X(CreateBuffer) X(BeginCommandBuffer) X(QueueSubmit) \
    X(WaitSemaphores) X(GetSemaphoreCounterValue) X(CmdDispatch)

#define DECLARE(name) static PFN_vk##name real_##name;
WRAPPED(DECLARE)

static PFN_vkVoidFunction wrap(const char *name, PFN_vkVoidFunction real);

static PFN_vkVoidFunction GetDeviceProcAddr(VkDevice device, const char *name) {
    return wrap(name, real_GetDeviceProcAddr(device, name));
}

static void disguise(VkPhysicalDeviceProperties *properties) {
    properties->deviceType = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
    if (mock_state.is_integrated) properties->deviceType = VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU;
    strcpy(properties->deviceName, "Mock GPU");
}

static void GetPhysicalDeviceProperties(VkPhysicalDevice gpu, VkPhysicalDeviceProperties *out) {
    real_GetPhysicalDeviceProperties(gpu, out);
    disguise(out);
}

static void GetPhysicalDeviceProperties2(VkPhysicalDevice gpu, VkPhysicalDeviceProperties2 *out) {
    real_GetPhysicalDeviceProperties2(gpu, out);
    disguise(&out->properties);
}

static VkResult AllocateMemory(VkDevice device, const VkMemoryAllocateInfo *info,
                               const VkAllocationCallbacks *callbacks, VkDeviceMemory *memory) {
    VkResult result = VK_ERROR_OUT_OF_DEVICE_MEMORY;
    pthread_mutex_lock(&allocations_lock);
    if (mock_state.allocated_bytes + info->allocationSize > mock_state.heap_bytes) {
        mock_state.refusals++;
    } else if ((result = real_AllocateMemory(device, info, callbacks, memory)) == VK_SUCCESS) {
        struct Allocation *added = malloc(sizeof *added);
        *added = (struct Allocation){*memory, info->allocationSize, allocations};
        allocations = added;
        mock_state.allocated_bytes += added->size;
    }
    pthread_mutex_unlock(&allocations_lock);
    return result;
}

static void FreeMemory(VkDevice device, VkDeviceMemory memory,
                       const VkAllocationCallbacks *callbacks) {
    pthread_mutex_lock(&allocations_lock);
    for (struct Allocation **link = &allocations; *link; link = &(*link)->next) {
        struct Allocation *found = *link;
        if (found->memory == memory) {
            mock_state.allocated_bytes -= found->size;
            *link = found->next;
            free(found);
            break;
        }
    }
    pthread_mutex_unlock(&allocations_lock);
    real_FreeMemory(device, memory, callbacks);
}

// Vulkan has no code for a lost device here, but Direct3D fails every call after a reset, and wgpu
// treats an unexpected error as a loss.
static VkResult CreateBuffer(VkDevice device, const VkBufferCreateInfo *info,
                             const VkAllocationCallbacks *callbacks, VkBuffer *buffer) {
    if (mock_state.lost_in & LOST_IN_BUFFER) return VK_ERROR_DEVICE_LOST;
    return real_CreateBuffer(device, info, callbacks, buffer);
}

static VkResult BeginCommandBuffer(VkCommandBuffer commands, const VkCommandBufferBeginInfo *info) {
    if (mock_state.lost_in & LOST_IN_ENCODER) return VK_ERROR_DEVICE_LOST;
    return real_BeginCommandBuffer(commands, info);
}

static void CmdDispatch(VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z) {
    if (!mock_state.skips_kernels) real_CmdDispatch(commands, x, y, z);
}

static VkResult QueueSubmit(VkQueue queue, uint32_t count, const VkSubmitInfo *submits,
                            VkFence fence) {
    if (mock_state.lost_in & LOST_IN_SUBMIT) return VK_ERROR_DEVICE_LOST;
    questions = 0;
    for (uint32_t n = 0; n < count; n++) {
        for (const VkBaseInStructure *part = submits[n].pNext; part; part = part->pNext) {
            if (part->sType != VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO) continue;
            const VkTimelineSemaphoreSubmitInfo *timeline = (const void *)part;
            for (uint32_t s = 0; s < timeline->signalSemaphoreValueCount; s++) {
                uint64_t value = timeline->pSignalSemaphoreValues[s];
                if (value != UINT64_MAX && value > newest_submit) newest_submit = value;
            }
        }
    }
    if (count == 1 && mock_state.drops_in && !--mock_state.drops_in) {
        VkSubmitInfo emptied = *submits;
        emptied.commandBufferCount = 0;
        return real_QueueSubmit(queue, 1, &emptied, fence);
    }
    return real_QueueSubmit(queue, count, submits, fence);
}

static VkResult WaitSemaphores(VkDevice device, const VkSemaphoreWaitInfo *info, uint64_t timeout) {
    if (mock_state.lost_in & LOST_IN_WAIT) return VK_ERROR_DEVICE_LOST;
    while (mock_state.hangs) usleep(10000);
    VkResult result = real_WaitSemaphores(device, info, timeout);
    if (result == VK_SUCCESS && info->pValues[0] > newest_awaited) newest_awaited = info->pValues[0];
    return result;
}

static VkResult GetSemaphoreCounterValue(VkDevice device, VkSemaphore semaphore, uint64_t *value) {
    if (mock_state.lost_in & LOST_IN_WAIT) return VK_ERROR_DEVICE_LOST;
    VkResult result = real_GetSemaphoreCounterValue(device, semaphore, value);
    if (!mock_state.busy && !mock_state.hangs) {
        newest_awaited = *value;
    } else if (!mock_state.hangs && ++questions >= QUESTIONS_IN_A_WAIT && *value > newest_awaited) {
        questions = 0;
        mock_state.drains += ++newest_awaited == newest_submit;
    }
    *value = newest_awaited;
    return result;
}

static PFN_vkVoidFunction wrap(const char *name, PFN_vkVoidFunction real) {
#define REPLACE(wrapped) \
    if (real && (!strcmp(name, "vk" #wrapped) || !strcmp(name, "vk" #wrapped "KHR"))) { \
        real_##wrapped = (PFN_vk##wrapped)real; \
        return (PFN_vkVoidFunction)wrapped; \
    }
    WRAPPED(REPLACE)
    return real;
}

static void *lavapipe(const char *symbol) {
    return dlsym(dlopen(LAVAPIPE, RTLD_NOW), symbol);
}

PFN_vkVoidFunction vk_icdGetInstanceProcAddr(VkInstance instance, const char *name) {
    PFN_vkGetInstanceProcAddr real = lavapipe("vk_icdGetInstanceProcAddr");
    return wrap(name, real(instance, name));
}

VkResult vk_icdNegotiateLoaderICDInterfaceVersion(uint32_t *version) {
    VkResult (*real)(uint32_t *) = lavapipe("vk_icdNegotiateLoaderICDInterfaceVersion");
    return real(version);
}
