// Finds data races whatever order the threads run in. Two accesses to a cell race if one is a write, and they come
// from two workgroups, or from two threads of one that have passed the same number of barriers: the same epoch.
//
// A stamp holds, from the top bit down, the epoch plus one, the workgroup, the thread and the site in the source.
// Each cell has five words in the log: the stamps of its last write, of its last read and of another thread's read,
// a digest of the last value written, and a flag for threads that stored the same value.

@group(0) @binding({{ binding }}) var<storage, read_write> opscope_log: array<atomic<u32>>;

var<private> opscope_thread: u32;
var<private> opscope_group: u32;
// This workgroup's number among those whose own memory is watched.
var<private> opscope_watched: u32;
var<private> opscope_group_bits: u32;
// Of workgroup memory and of storage.
var<private> opscope_epochs: vec2u;
// For each storage variable: where its words start, its number of cells, and the step between those that are watched.
var<private> opscope_storage: array<vec3u, {{ storage | length + 1 }}>;

fn opscope_start(thread: u32, id: vec3u, groups: vec3u) {
    opscope_thread = thread;
    opscope_group = (id.z * groups.y + id.y) * groups.x + id.x;
    let last = groups.x * groups.y * groups.z - 1u;
    let step = last / {{ watched - 1 }}u + 1u;
    opscope_watched = select({{ watched }}u, opscope_group / step, opscope_group % step == 0u);
    opscope_watched = select(opscope_watched, {{ watched - 1 }}u, opscope_group == last);
    opscope_group_bits = 32u - countLeadingZeros(last);
    opscope_epochs = vec2u(1u);
{% for name in storage %}
    for (var word = 0u; word < 3u; word++) {
        opscope_storage[{{ loop.index0 }}][word] = atomicLoad(&opscope_log[{{ header + 3 * loop.index0 }}u + word]);
    }
{% endfor %}
}

fn opscope_barrier(space: u32, site: u32) {
    opscope_epochs[space] += 1u;
    if (opscope_watched < {{ watched }}u) {
        atomicAdd(&opscope_log[{{ counts }}u + site * {{ watched }}u + opscope_watched], 1u);
    }
}

fn opscope_index(index: u32, count: u32, site: u32, is_used: bool) -> u32 {
    if ((index >= count) & is_used) {
        // Kept are the complement of the first index past the end, the last one before the start, and the length.
        let at = {{ counts }}u + site * {{ watched }}u;
        atomicMax(&opscope_log[at + u32(i32(index) < 0)], select(~index, index, i32(index) < 0));
        atomicStore(&opscope_log[at + 2u], count);
    }
    return index;
}

// The site whose reads outside a buffer give these values, in the place of the driver's.
override opscope_substituted = {{ sites }}u;
override opscope_float_bits = 0u;
override opscope_integer = 0u;

fn opscope_float() -> f32 {
    var bits = opscope_float_bits;  // A constant may not be NaN.
    return bitcast<f32>(bits);
}

// 0 if the accesses are ordered, 1 if they are by two threads of a workgroup, and 2 if by two workgroups.
fn opscope_conflict(earlier: u32, stamp: u32, group_bits: u32) -> u32 {
    let difference = (earlier ^ stamp) >> {{ site_bits }}u;
    let of_threads = u32((difference != 0u) & ((difference >> {{ thread_bits }}u) == 0u));
    let of_groups = ((difference >> {{ thread_bits }}u) & ((1u << group_bits) - 1u)) != 0u;
    return select(select(of_threads, 2u, of_groups), 0u, earlier == 0u);
}

fn opscope_access(at: u32, site: u32, is_write: bool, value: u32, epoch: u32, group: u32, group_bits: u32) {
    let low_bits = group_bits + {{ thread_bits + site_bits }}u;
    if (low_bits + 32u - countLeadingZeros(epoch) > 32u) {
        atomicStore(&opscope_log[{{ overflow }}u], 1u);
        return;
    }
    let stamp = (epoch << low_bits) | (((group << {{ thread_bits }}u) | opscope_thread) << {{ site_bits }}u) | site;
    var other = 0u;
    if (is_write) {
        let reads = vec2u(atomicLoad(&opscope_log[at + 1u]), atomicLoad(&opscope_log[at + 2u]));
        let digest = (((value ^ (value >> 15u)) * 2654435761u) & 0xffffff00u) | ((epoch << 1u) & 0xfeu) | 1u;
        let old_digest = atomicExchange(&opscope_log[at + 3u], digest);
        let written = atomicExchange(&opscope_log[at], stamp);
        let conflict = opscope_conflict(written, stamp, group_bits);
        let difference = old_digest ^ digest;
        let is_current = ((difference & 0xffu) == 0u) | ((conflict == 2u) & (old_digest != 0u));
        if ((conflict != 0u) & is_current & (difference > 0xffu)) {
            other = written;
        } else if (conflict != 0u) {
            atomicStore(&opscope_log[at + 4u], 1u);
        } else if ((written >> low_bits) != epoch) {
            // The reads that follow an epoch's first write are checked by the readers.
            other = select(reads.y, reads.x, opscope_conflict(reads.x, stamp, group_bits) != 0u);
        }
    } else {
        let read = atomicExchange(&opscope_log[at + 1u], stamp);
        if (opscope_conflict(read, stamp, group_bits) != 0u) {
            atomicStore(&opscope_log[at + 2u], read);
        }
        other = select(0u, atomicLoad(&opscope_log[at]), atomicLoad(&opscope_log[at + 4u]) == 0u);
    }
    let conflict = opscope_conflict(other, stamp, group_bits);
    if (conflict != 0u) {
        atomicStore(&opscope_log[(other & {{ 2 ** site_bits - 1 }}u) * {{ sites }}u + site], 4u * at + conflict);
    }
}

{% for name, (first, cells) in workgroup.items() %}
fn opscope_workgroup{{ loop.index0 }}(cell: u32, site: u32, is_write: bool, value: u32) {
    if ((opscope_watched < {{ watched }}u) & (cell < {{ cells }}u)) {
        let at = {{ first }}u + 5u * (opscope_watched * {{ cells }}u + cell);
        opscope_access(at, site, is_write, value, opscope_epochs[0], 0u, 0u);
    }
}
{% endfor %}

{% for name in storage %}
fn opscope_storage{{ loop.index0 }}(cell: u32, site: u32, is_write: bool, value: u32) {
    let own = opscope_storage[{{ loop.index0 }}];
    if ((cell < own.y) & (cell % own.z == 0u)) {
        let at = own.x + 5u * (cell / own.z);
        opscope_access(at, site, is_write, value, opscope_epochs[1], opscope_group, opscope_group_bits);
    }
}
{% endfor %}
