// The driver's memory, copies, streams and events.
#include <cstring>

#include "device_memory.hpp"
#include "machine.hpp"

using namespace emulator::driver;

namespace {

Status queue(Stream stream, std::function<void()> work) {
  return in_context([&] {
    machine.streams.queue(stream, std::move(work));
    return success;
  });
}

Status queue_on_memory(Stream stream, Pointer data, std::size_t bytes,
                       const std::function<void()>& work) {
  return queue(stream, [=] {
    if (emulator::is_out_of_bounds(data, bytes)) {
      machine.fault = "a copy or fill is out of bounds";
    } else {
      work();
    }
  });
}

Status wait_for(const emulator::Event& event) {
  if (event.is_captured) {
    return refuse(capture_unsupported, "a wait for a capturing stream");
  }
  ++machine.counts["waits"];
  event.wait();
  return success;
}

Status allocate(Pointer* data, std::size_t bytes) {
  if (bytes == 0) return refuse(invalid_value, "an allocation of 0 bytes");
  *data = emulator::allocate(bytes);
  return *data != nullptr ? success : out_of_memory;
}

}  // namespace

extern "C" {

Status cuMemAlloc_v2(Pointer* data, std::size_t bytes) {
  return outside_capture([&] { return allocate(data, bytes); });
}

// Neither this nor cuMemFreeHost waits for queued work, since NVIDIA promises only that they may.
Status cuMemFree_v2(Pointer data) {
  return outside_capture([&] {
    return emulator::release(data) ? success : refuse(invalid_value, "not an allocation");
  });
}

Status cuMemHostAlloc(void** data, std::size_t bytes, unsigned /*flags*/) {
  return outside_capture([&] {
    std::vector<char> memory(bytes, static_cast<char>(emulator::poison));
    *data = memory.data();
    machine.pinned[*data] = std::move(memory);
    machine.counts["pinned"] += static_cast<std::int64_t>(bytes);
    return success;
  });
}

Status cuMemFreeHost(void* data) {
  return outside_capture([&] {
    machine.counts["pinned"] -= std::ssize(machine.pinned.at(data));
    machine.pinned.erase(data);
    return success;
  });
}

Status cuMemPoolCreate(Pool* pool, const PoolProperties* properties) {
  *pool = &machine.contexts.at(properties->location_id);
  return outside_capture([] { return success; });
}

Status cuMemPoolSetAttribute(Pool /*pool*/, int /*attribute*/, void* /*value*/) { return success; }

Status cuMemAllocFromPoolAsync(Pointer* data, std::size_t bytes, Pool /*pool*/, Stream /*stream*/) {
  return in_context([&] { return allocate(data, bytes); });
}

Status cuMemFreeAsync(Pointer data, Stream stream) {
  return queue(stream, [data] { emulator::release(data); });
}

Status cuMemcpyHtoDAsync_v2(Pointer to, const void* from, std::size_t bytes, Stream stream) {
  return queue_on_memory(stream, to, bytes, [=] {
    std::memcpy(to, from, bytes);
    machine.counts["uploaded"] += static_cast<std::int64_t>(bytes);
  });
}

Status cuMemcpyDtoHAsync_v2(void* to, Pointer from, std::size_t bytes, Stream stream) {
  return queue_on_memory(stream, from, bytes, [=] { std::memcpy(to, from, bytes); });
}

Status cuMemsetD8Async(Pointer data, unsigned char value, std::size_t bytes, Stream stream) {
  return queue_on_memory(stream, data, bytes, [=] { std::memset(data, value, bytes); });
}

Status cuStreamCreate(Stream* stream, unsigned /*flags*/) {
  return in_context([&] {
    *stream = machine.streams.create();
    return success;
  });
}

Status cuStreamDestroy_v2(Stream stream) {
  return in_context([&] {
    machine.streams.destroy(stream);
    return success;
  });
}

Status cuStreamIsCapturing(Stream stream, int* capturing) {
  return in_context([&] {
    const auto found = machine.streams.find(stream);
    *capturing = found && found->is_capturing ? 1 : 0;
    return success;
  });
}

Status cuStreamSynchronize(Stream stream) {
  return outside_capture([&] { return wait_for(machine.streams.record(stream)); });
}

Status cuCtxSynchronize() {
  return in_context([&] {
    if (machine.streams.any_is_capturing()) {
      return refuse(capture_unsupported, "a wait for a context during a capture");
    }
    ++machine.counts["waits"];
    machine.streams.finish_all();
    return success;
  });
}

Status cuStreamWaitEvent(Stream stream, Event event, unsigned /*flags*/) {
  return in_context([&] {
    machine.streams.queue(stream, [now = *static_cast<emulator::Event*>(event)] { now.wait(); });
    return success;
  });
}

Status cuEventCreate(Event* event, unsigned /*flags*/) {
  return in_context([&] {
    *event = new emulator::Event;
    return success;
  });
}

Status cuEventDestroy_v2(Event event) {
  return in_context([&] {
    delete static_cast<emulator::Event*>(event);
    return success;
  });
}

Status cuEventRecord(Event event, Stream stream) {
  return in_context([&] {
    *static_cast<emulator::Event*>(event) = machine.streams.record(stream);
    return success;
  });
}

Status cuEventSynchronize(Event event) {
  return outside_capture([&] { return wait_for(*static_cast<emulator::Event*>(event)); });
}

}  // extern "C"
