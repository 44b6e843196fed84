// A stable sort of a few thousand keys below `params.values`, in one dispatch. It also stores where
// each value starts, in `offsets`. {{ "A workgroup" if cooperates else "An invocation" }} owns a range of the values, and reads all the keys
// twice: to count its own and the lower ones, and then to move its own. So it needs nothing from
// any other, and however the keys collide, it takes the same steps.
{% import "entry.wgsl" as entry with context %}
{% import "stable_places.wgsl" as stable with context %}
{{ accessors }}
var<storage, read_write> new_keys: array<u32>;
var<storage, read_write> new_order: array<u32>;
var<storage, read_write> offsets: array<u32>;

{% if cooperates %}
var<workgroup> histogram: array<atomic<u32>, 256>;
var<workgroup> lower_keys: atomic<u32>;
{{ stable.placing() }}

fn run(group: u32, member: u32) {
    let first = group * 256u;
    atomicStore(&histogram[member], 0u);
    if member == 0u {
        atomicStore(&lower_keys, 0u);
    }
    workgroupBarrier();
    var lower = 0u;
    // All members leave this loop together. Otherwise FXC refuses the barriers in the next one.
    for (var start = 0u; start < params.length; start += 256u) {
        let is_key = start + member < params.length;
        let key = source(min(start + member, params.length - 1u))[0];
        lower += u32(is_key && key < first);
        if is_key && key - first < 256u {
            atomicAdd(&histogram[key - first], 1u);
        }
    }
    atomicAdd(&lower_keys, lower);
    workgroupBarrier();
    let own = atomicLoad(&histogram[member]);
    let offset = running_total(own, member) - own + atomicLoad(&lower_keys);
    if first + member < params.values {
        offsets[first + member] = offset;
    }
    start_places(offset, member);
    for (var start = 0u; start < params.length; start += 256u) {
        let at = start + member;
        let key = source(min(at, params.length - 1u))[0];
        let is_own = at < params.length && key - first < 256u;
        let place = take_place(key & 255u, is_own, member);
        if is_own {
            new_keys[place] = key;
            new_order[place] = at;
        }
    }
}
{{ entry.per_group() }}
{% else %}
// A value's offset is first its count, then its end, and last its start.
fn run(thread: u32) {
    let first = thread * params.each;
    let end = min(params.values, first + params.each);
    for (var value = first; value < end; value++) {
        offsets[value] = 0u;
    }
    var total = 0u;
    for (var at = 0u; at < params.length; at++) {
        let key = source(at)[0];
        total += u32(key < first);
        if key - first < params.each {
            offsets[key] += 1u;
        }
    }
    for (var value = first; value < end; value++) {
        total += offsets[value];
        offsets[value] = total;
    }
    for (var after = params.length; after > 0u; after--) {
        let key = source(after - 1u)[0];
        if key - first < params.each {
            let place = offsets[key] - 1u;
            offsets[key] = place;
            new_keys[place] = key;
            new_order[place] = after - 1u;
        }
    }
}
{{ entry.per_thread() }}
{% endif %}
