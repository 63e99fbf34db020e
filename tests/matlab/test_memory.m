function tests = test_memory
% Arrays are not copied, and calls keep no memory. This needs a process of its own.
tests = localfunctions;
end

% One of the process's sizes, such as VmHWM: the most resident memory so far.
function bytes = memory_in_use(name)
kilobytes = regexp(fileread('/proc/self/status'), [name ':\s*(\d+)'], 'tokens', 'once');
bytes = 1024 * str2double(kilobytes{1});
end

function test_inputs_and_results_are_not_copied
tilewise.set_num_threads(2);
bytes = 2^25;
images = ones(64, 64, bytes / 4096, 'uint8');
points = ones(1024, bytes / 8192, 2, 'single');
before = memory_in_use('VmHWM');
expect(tilewise.dot(images, ones(64)), 4096 * ones(1, 1, bytes / 4096))
assert(memory_in_use('VmHWM') - before < bytes / 2)
result = tilewise.remap(7, points);
assert(memory_in_use('VmHWM') - before < bytes * 1.5)
assert(min(result(:)) == 7 && max(result(:)) == 7)
end

function test_large_results_of_every_class
for name = {'double', 'single', 'uint8', 'uint16', 'int16', 'int32', 'logical'}
    images = cast(magic(300), name{1});
    result = tilewise.resize(images, 300, 'interpolation', 'nearest', 'dtype', name{1});
    assert(isa(result, name{1}) && isequal(result, images))
end
end

function test_an_empty_batch_of_large_images
expect(tilewise.convolve(zeros(200, 200, 0), 1), zeros(200, 200, 0))
end

function test_calls_keep_no_memory
large = rand(200);
before = memory_in_use('VmRSS');
for k = 1:300
    tilewise.convolve(large, 1);
    tilewise.convolve(large(1:80, 1:80), 1);
    expect_error(@() tilewise.convolve(1, 1, 'mode', repmat('x', 1, 50000)), 'value')
end
assert(memory_in_use('VmRSS') - before < 2^23)
end
