// Builds a compute pipeline for each SPIR-V file that is named, on the first Vulkan device, and
// writes the driver's statistics and assembly to the file's name with ".txt" added.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vulkan/vulkan.h>

#define MOST_BUFFERS 64
#define MOST_ENTRIES 64
#define MUST(call) \
    if ((call) != VK_SUCCESS) { fprintf(stderr, "failed: %s\n", #call); exit(1); }
#define LOAD(name) PFN_##name name = (PFN_##name)vkGetDeviceProcAddr(device, #name)

static VkDevice open_device(void) {
    VkApplicationInfo application = {VK_STRUCTURE_TYPE_APPLICATION_INFO, .apiVersion = VK_API_VERSION_1_3};
    VkInstanceCreateInfo wanted = {VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, .pApplicationInfo = &application};
    VkInstance instance;
    MUST(vkCreateInstance(&wanted, NULL, &instance));
    uint32_t count = 1;
    VkPhysicalDevice adapter;
    MUST(vkEnumeratePhysicalDevices(instance, &count, &adapter));
    const char *extension = VK_KHR_PIPELINE_EXECUTABLE_PROPERTIES_EXTENSION_NAME;
    VkPhysicalDeviceFeatures features = {.robustBufferAccess = VK_TRUE};  // As wgpu asks.
    VkDeviceCreateInfo info = {VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, .enabledExtensionCount = 1,
                               .ppEnabledExtensionNames = &extension, .pEnabledFeatures = &features};
    VkDevice device;
    MUST(vkCreateDevice(adapter, &info, NULL, &device));
    return device;
}

// One layout that fits every shader: storage buffers, then parameters as a uniform or as immediates.
static VkPipelineLayout any_layout(VkDevice device) {
    VkDescriptorSetLayoutBinding bindings[MOST_BUFFERS];
    VkDescriptorSetLayout sets[2];
    for (int set = 0; set < 2; set++) {
        VkDescriptorType type = set ? VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC : VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
        for (int n = 0; n < MOST_BUFFERS; n++) {
            bindings[n] = (VkDescriptorSetLayoutBinding){n, type, 1, VK_SHADER_STAGE_COMPUTE_BIT};
        }
        VkDescriptorSetLayoutCreateInfo info = {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                                                .bindingCount = set ? 1 : MOST_BUFFERS, .pBindings = bindings};
        MUST(vkCreateDescriptorSetLayout(device, &info, NULL, &sets[set]));
    }
    VkPushConstantRange immediates = {VK_SHADER_STAGE_COMPUTE_BIT, 0, 128};
    VkPipelineLayoutCreateInfo info = {VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO, NULL, 0, 2, sets, 1, &immediates};
    VkPipelineLayout layout;
    MUST(vkCreatePipelineLayout(device, &info, NULL, &layout));
    return layout;
}

static VkPipeline build(VkDevice device, VkPipelineLayout layout, const char *path) {
    static uint32_t words[1 << 22];
    FILE *file = fopen(path, "rb");
    if (!file) { perror(path); exit(1); }
    VkShaderModuleCreateInfo code = {VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                     .codeSize = fread(words, 1, sizeof words, file), .pCode = words};
    fclose(file);
    VkComputePipelineCreateInfo info = {
        VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO, NULL,
        VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR | VK_PIPELINE_CREATE_CAPTURE_INTERNAL_REPRESENTATIONS_BIT_KHR,
        {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO, .stage = VK_SHADER_STAGE_COMPUTE_BIT, .pName = "main"},
        layout};
    MUST(vkCreateShaderModule(device, &code, NULL, &info.stage.module));
    VkPipeline pipeline;
    MUST(vkCreateComputePipelines(device, VK_NULL_HANDLE, 1, &info, NULL, &pipeline));
    vkDestroyShaderModule(device, info.stage.module, NULL);
    return pipeline;
}

static void describe(VkDevice device, VkPipeline pipeline, FILE *report) {
    LOAD(vkGetPipelineExecutableStatisticsKHR);
    LOAD(vkGetPipelineExecutableInternalRepresentationsKHR);
    VkPipelineExecutableInfoKHR subject = {VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_INFO_KHR, NULL, pipeline, 0};
    VkPipelineExecutableStatisticKHR figures[MOST_ENTRIES] = {0};
    uint32_t count = MOST_ENTRIES;
    MUST(vkGetPipelineExecutableStatisticsKHR(device, &subject, &count, figures));
    for (uint32_t n = 0; n < count; n++) {
        fprintf(report, "= %s: %llu\n", figures[n].name, (unsigned long long)figures[n].value.u64);
    }
    // The first call gives the texts' sizes, and the second the texts.
    VkPipelineExecutableInternalRepresentationKHR texts[MOST_ENTRIES] = {0};
    count = MOST_ENTRIES;
    MUST(vkGetPipelineExecutableInternalRepresentationsKHR(device, &subject, &count, texts));
    for (uint32_t n = 0; n < count; n++) {
        texts[n].pData = calloc(texts[n].dataSize + 1, 1);
    }
    MUST(vkGetPipelineExecutableInternalRepresentationsKHR(device, &subject, &count, texts));
    for (uint32_t n = 0; n < count; n++) {
        if (!strcmp(texts[n].name, "Assembly")) {
            fputs(texts[n].pData, report);
        }
        free(texts[n].pData);
    }
}

int main(int count, char **paths) {
    VkDevice device = open_device();
    VkPipelineLayout layout = any_layout(device);
    for (int n = 1; n < count; n++) {
        char name[4096];
        snprintf(name, sizeof name, "%s.txt", paths[n]);
        VkPipeline pipeline = build(device, layout, paths[n]);
        FILE *report = fopen(name, "w");
        if (!report) { perror(name); return 1; }
        describe(device, pipeline, report);
        fclose(report);
        vkDestroyPipeline(device, pipeline, NULL);
    }
    return 0;
}
