function tests = test_gpu
% 'device', 'cuda' gives what the CPU gives. It needs a GPU or the emulator.
tests = localfunctions;
end

function compare(name, varargin)
expect(feval(name, varargin{:}, 'device', 'cuda'), feval(name, varargin{:}), 1e-12)
end

function test_info_lists_the_gpu
about = tilewise.info();
assert(~isempty(about.gpus), about.why_no_gpu)
gpu = about.gpus(1);
assert(ischar(gpu.name) && gpu.compute_capability >= 75 && gpu.memory_bytes > 2^20)
end

function test_sums
images = rand(5, 7, 40);
compare('tilewise.convolve', images, rand(2, 4, 1, 3), 'mode', 'same')
compare('tilewise.correlate', images, rand(6, 4), 'mode', 'valid')
compare('tilewise.box_sum', uint8(255 * images), [4 2], 'mode', 'same')
compare('tilewise.weighted_sum', images, rand(1, 40))
compare('tilewise.dot', images, rand(5, 7))
compare('tilewise.match', images, rand(3, 4))
end

function test_geometry
images = rand(5, 7, 40);
matrix = [0.9 -0.3 1.2; 0.2 1.1 -0.4];
compare('tilewise.affine_grid', matrix, [4 6])
compare('tilewise.remap', images, 8 * rand(4, 6, 2))
compare('tilewise.remap', images(:, :, 1), 8 * rand(4, 6, 2))
compare('tilewise.warp_affine', images, matrix, 'shape', [4 6])
end

function test_motion
[x, y] = meshgrid(1:44, 1:36);
reference = scene(x, y);
moved = scene(x - 1.3, y + 0.4);
options = {'window', [12 16], 'search', 2};
field = tilewise.track(moved, reference, options{:});
on_gpu = tilewise.track(moved, reference, options{:}, 'device', 'cuda');
for name = fieldnames(field)'
    expect(on_gpu.(name{1}), field.(name{1}), 1e-4)
end
compare('tilewise.points', field, [36 44])
end
