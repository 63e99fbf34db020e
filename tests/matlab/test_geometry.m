function tests = test_geometry
% Grids and resampling against meshgrid and interp2: x against y, and counting from 1.
tests = localfunctions;
end

function points = grid_of(matrix, shape)
[x, y] = meshgrid(1:shape(2), 1:shape(1));
moved = matrix(1:2, :) * [x(:) y(:) ones(numel(x), 1)]';
points = reshape(moved', [shape 2]);
end

% interp2 of the image with a rim of the fill, with which the edges blend.
function values = sampled(frame, points, method, fill)
extended = fill * ones(size(frame) + 2);
extended(2:end - 1, 2:end - 1) = frame;
values = interp2(extended, points(:, :, 1) + 1, points(:, :, 2) + 1, method, fill);
end

function test_affine_grid
matrices = rand(2, 3, 2);
expected = cat(4, grid_of(matrices(:, :, 1), [4 7]), grid_of(matrices(:, :, 2), [4 7]));
expect(tilewise.affine_grid(matrices, [4 7]), expected, 1e-14)
expect(tilewise.affine_grid(single(matrices), [4 7]), single(expected), 1e-5)
expect(tilewise.affine_grid([matrices(:, :, 1); 0 0 1], 3), ...
       grid_of(matrices(:, :, 1), [3 3]), 1e-14)
expect(tilewise.affine_grid(int8([1 -2 3; 4 5 -6]), [1 2]), cat(3, [2 3], [3 7]))
expect(tilewise.affine_grid(eye(3), [0 3]), zeros(0, 3, 2))
end

function test_remap_equals_interp2
images = rand(6, 9, 2);
points = cat(3, 12 * rand(40, 70) - 1, 9 * rand(40, 70) - 1);
for method = {'nearest', 'linear'}
    expected = cat(3, sampled(images(:, :, 1), points, method{1}, 5), ...
                   sampled(images(:, :, 2), points, method{1}, 5));
    expect(tilewise.remap(images, points, 'interpolation', method{1}, 'fill', 5), expected, 1e-13)
end
expect(tilewise.remap(single(images), single(points), 'fill', 5), single(expected), 1e-4)
end

function test_each_page_takes_its_own_points
images = rand(6, 9, 2);
points = 1 + 5 * rand(3, 4, 2, 2);
expected = cat(3, sampled(images(:, :, 1), points(:, :, :, 1), 'linear', 0), ...
               sampled(images(:, :, 2), points(:, :, :, 2), 'linear', 0));
expect(tilewise.remap(images, points), expected, 1e-14)
end

function test_cubic_reproduces_a_quadratic
surface = @(x, y) x .^ 2 - 3 * x .* y + 2 * y;
[x, y] = meshgrid(1:9, 1:7);
points = cat(3, 2 + 6 * rand(3, 5), 2 + 4 * rand(3, 5));
expect(tilewise.remap(surface(x, y), points, 'interpolation', 'cubic'), ...
       surface(points(:, :, 1), points(:, :, 2)), 1e-12)
end

function test_boundaries_and_nan_points
points = cat(3, [0 4 2 NaN], [1 1 3 1]);
expect(tilewise.remap([1 2 3; 4 5 6], points, 'boundary', 'wrap'), [3 1 2 NaN])
expect(tilewise.remap([1 2 3; 4 5 6], points, 'boundary', 'mirror'), [2 2 2 NaN])
expect(tilewise.remap(ones(3), zeros(0, 4, 2)), zeros(0, 4))
end

function test_warp_affine_equals_interp2
frame = rand(8, 11);
matrices = cat(3, [0.9 -0.3 2.2; 0.2 1.1 -1.4; 0 0 1], [0.1 1.2 0.3; 0.8 0.1 0.6; 0 0 1]);
[forward, backward] = deal(zeros(7, 12, 2));
for n = 1:2
    forward(:, :, n) = sampled(frame, grid_of(inv(matrices(:, :, n)), [7 12]), 'linear', 2);
    backward(:, :, n) = sampled(frame, grid_of(matrices(:, :, n), [7 12]), 'linear', 2);
end
options = {'shape', [7 12], 'fill', 2};
expect(tilewise.warp_affine(frame, matrices, options{:}), forward, 1e-13)
expect(tilewise.warp_affine(frame, matrices(1:2, :, :), options{:}, 'inverse', true), ...
       backward, 1e-13)
expect(tilewise.remap(frame, tilewise.affine_grid(matrices, [7 12]), 'fill', 2), backward, 1e-13)
end

function test_whole_positions_are_exact
frame = single(1000 * rand(4, 6));
for method = {'nearest', 'linear', 'cubic'}
    warp = @(matrix, shape) tilewise.warp_affine(frame, matrix, 'shape', shape, ...
                                                 'interpolation', method{1});
    expect(warp(eye(3), []), frame)
    expect(warp([-1 0 7; 0 1 0], []), fliplr(frame))
    expect(warp([0 1 0; -1 0 7], [6 4]), rot90(frame))
    expect(warp([0.5 0 0; 0 0.5 0], [2 3]), frame(2:2:end, 2:2:end))
end
end

function test_unusable_matrices_give_nan
for matrix = {[1 2 0; 2 4 0], [1 0 Inf; 0 1 0]}
    expect(tilewise.warp_affine(ones(2, 3), matrix{1}), NaN(2, 3))
end
for matrix = {[1 0 0; 0 1 0; 1 0 1], [1 0 0; 0 1 0; 0 0 2]}
    expect_error(@() tilewise.warp_affine(ones(2, 3), matrix{1}), 'value', 'last row')
end
end

function test_warp_perspective_equals_interp2
frame = rand(8, 11);
matrix = [0.9 -0.3 2.2; 0.2 1.1 -1.4; 0.02 -0.01 1.1];
[x, y] = meshgrid(1:12, 1:7);
points = grid_of(matrix, [7 12]) ./ (matrix(3, 1) * x + matrix(3, 2) * y + matrix(3, 3));
expected = sampled(frame, points, 'linear', 2);
options = {'shape', [7 12], 'fill', 2};
expect(tilewise.warp_perspective(frame, matrix, options{:}, 'inverse', true), expected, 1e-12)
expect(tilewise.warp_perspective(frame, inv(matrix), options{:}), expected, 1e-12)
end

function test_spline_reproduces_a_cubic
surface = @(x, y) (x / 40) .^ 3 - x .* y .^ 2 / 9000;
[x, y] = meshgrid(1:80, 1:70);
points = 33 + 4 * rand(3, 5, 2);
expect(tilewise.remap(surface(x, y), points, 'interpolation', 'spline'), ...
       surface(points(:, :, 1), points(:, :, 2)), 1e-12)
end

function test_resize
frame = rand(6, 8);
means = conv2(frame, ones(3, 2) / 6, 'valid');
expect(tilewise.resize(frame, [2 4], 'interpolation', 'area'), means(1:3:end, 1:2:end), 1e-14)
labels = intmax('int64') - int64([1 2; 3 4]);
expect(tilewise.resize(labels, [2 4], 'interpolation', 'nearest', 'dtype', 'int64') - ...
       labels(:, [1 1 2 2]), zeros(2, 4, 'int64'))
end

function test_photos_take_a_mask_each
photos = uint8(255 * rand(9, 12, 3, 2));
masks = round(8 * rand(2, 3, 2)) - 3;
expected = zeros(size(photos));
for page = 1:6
    expected(:, :, page) = conv2(double(photos(:, :, page)), masks(:, :, ceil(page / 3)), 'same');
end
expect(tilewise.convolve(photos, masks, 'same', 'channel_axis', 3, 'dtype', 'uint8'), uint8(expected))
expect(tilewise.convolve(permute(photos, [3 1 2 4]), masks, 'same', 'channel_axis', 1), ...
       permute(expected, [3 1 2 4]))
expect(tilewise.convolve(photos(:, :, 1), masks(:, :, 1), 'same', 'channel_axis', 3), expected(:, :, 1))
expect_error(@() tilewise.convolve(photos, masks, 'channel_axis', 0), 'value', 'channel_axis is 0')
end
