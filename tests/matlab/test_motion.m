function tests = test_motion
% Windows against indexing, and known motions of a smooth scene: x against y, and counting from 1.
tests = localfunctions;
end

function test_windows
images = uint8(255 * rand(7, 12, 2));
expected = zeros(3, 4, 3, 2, 2, 'uint8');
for i = 1:3
    for j = 1:2
        expected(:, :, i, j, :) = images(2 * i - 2 + (1:3), 5 * j - 5 + (1:4), :);
    end
end
expect(tilewise.windows(images, [3 4], 'step', [2 5]), expected)
for type = {'logical', 'int16', 'single', 'double'}
    row = feval(type{1}, [1 0 0 1 1]);
    expect(tilewise.windows(row, [1 2]), reshape(row(1:4), 1, 2, 1, 2))
end
large = rand(300, 400) < 0.5;
expect(tilewise.windows(large, size(large)), large)
end

function test_locate
[x, y] = meshgrid(1:30, 1:26);
regions = cat(3, scene(x - 2.3, y + 0.6), scene(x + 1, y - 1.25));
template = scene(x(4:23, 5:26), y(4:23, 5:26));
found = tilewise.locate(regions, template);
expect(found.shift, cat(3, [2.3; -0.6], [-1; 1.25]), 0.01)
expect(found.score, max(max(tilewise.match(regions, template))), 1e-12)
expect(found.status, repmat(tilewise.Status.ok, 1, 1, 2))
found = tilewise.locate(single(regions), single(template), 'metric', 'ssd', 'refine', 'none');
expect(found.shift, single(cat(3, [2; -1], [-1; 1])))
end

function test_locate_flags_the_rim_and_flat_templates
region = uint8(255 * rand(10, 14));
found = tilewise.locate(region, cat(3, region(3:8, 7:14), ones(6, 8)));
expect(found.shift, cat(3, [3; 0], [NaN; NaN]))
expect(found.status, cat(3, tilewise.Status.edge, tilewise.Status.undefined))
end

function test_equally_near_ties_go_to_the_first_in_row_order
template = [1 5 2; 7 3 9; 4 8 6];
region = zeros(11);
region(2:4, 8:10) = template;
region(8:10, 2:4) = template;
found = tilewise.locate(region, template, 'metric', 'ssd', 'refine', 'none');
expect(found.shift, [3; -3])
reference = zeros(11);
reference(5:7, 5:7) = template;
field = tilewise.track(region, reference, 'window', 3, 'search', 3, 'metric', 'ssd', ...
                       'refine', 'none');
expect(field.shift, cat(3, 3, -3))
end

function test_track_and_points
[x, y] = meshgrid(1:110, 1:80);
stretch = @(x, y) cat(3, 0.02 * (x - 20), -0.01 * y);
shift = stretch(x, y);
stretched = @(x, y) scene(x + 0.02 * (x - 20), y - 0.01 * y);
reference = stretched(x, y);
images = cat(3, scene(x, y), stretched(x - 1.3, y + 0.4));
field = tilewise.track(images, reference, 'window', [16 20], 'search', [3 4], 'step', [8 10]);

across = field.centres(:, :, 1);
down = field.centres(:, :, 2);
[ny, nx] = size(across);
expect([ny nx], [8 9])
[expected_across, expected_down] = meshgrid(15.5 + 10 * (0:nx - 1), 12.5 + 8 * (0:ny - 1));
expect(field.centres, cat(3, expected_across, expected_down))
expect(field.shift(:, :, :, 1), stretch(across, down), 0.02)
expect(field.shift(:, :, :, 2), repmat(cat(3, 1.3, -0.4), ny, nx), 0.01)
expect(field.score, ones(ny, nx, 2), 0.2)
expect(field.status, zeros(ny, nx, 2, 'uint8'))

% With exact vectors, the field between the centres is exact too.
field.shift = stretch(across, down);
dense = tilewise.points(field, [80 110]);
expected = cat(3, x, y) + shift;
expect(size(dense), [80 110 2])
expect(dense(21:60, 26:85, :), expected(21:60, 26:85, :), 1e-10)
end

function test_track_gives_gradients_and_takes_a_mask_and_guesses
[x, y] = meshgrid(1:130, 1:100);
slopes = [0.02 0.05; -0.03 0.01];
motion = @(x, y) cat(3, 14 + slopes(1) * x + slopes(3) * y, -9 + slopes(2) * x + slopes(4) * y);
shift = motion(x, y);
image = scene(x, y);
reference = scene(x + shift(:, :, 1), y + shift(:, :, 2));
matrix = inv([eye(2) + slopes, [14; -9]; 0 0 1]);
earlier = tilewise.track(image, reference, 'window', [24 30], 'guess', matrix, 'search', 2);
expect(earlier.window, [24 30])
for guess = {[18 -10], [18; -10], matrix(1:2, :), earlier}
    field = tilewise.track(image, reference, 'window', 16, 'search', 4, 'guess', guess{1});
    truth = motion(field.centres(:, :, 1), field.centres(:, :, 2));
    expect(field.shift(3:8, 2:9, :), truth(3:8, 2:9, :), 0.03)
    expect(field.gradient(3:8, 2:9, :, :), repmat(reshape(slopes, 1, 1, 2, 2), 6, 8), 0.005)
    expect(field.sigma(3:8, 2:9, :), zeros(6, 8, 2), 0.03)
end
field = tilewise.track(image, image, 'window', 16, 'mask', x > 60);
expect(field.status == tilewise.Status.ok, field.centres(:, :, 1) > 60)
field.status(field.status ~= tilewise.Status.ok) = tilewise.Status.edge;
dense = tilewise.points(field, [100 130]);
expect(dense(50, [1 40], 1), [NaN 40])
expect_error(@() tilewise.track(image, image, 'guess', 1:4), 'value', 'guess has shape 1x4')
end

function test_track_marks_outliers
reference = rand(100);
moved = reference;
moved(38:53, 38:53) = reference(38:53, 41:56);
track = @(varargin) tilewise.track(moved, reference, 'window', 16, 'step', 16, ...
                                   'search', 4, varargin{:});
field = track('refine', 'gradient');
expected = zeros(5, 'uint8');
expected(3, 3) = tilewise.Status.outlier;
expect(field.status, expected)
field = track('validate', false, 'refine', 'none');
expect(field.shift(3, 3, :), cat(3, -3, 0))
end

function test_align
[x, y] = meshgrid(1:120, 1:90);
turn = [cosd(3) -sind(3); sind(3) cosd(3)];
motions = {'translation', [1 0 4.3; 0 1 -2.6]
           'rigid',       [turn [4; -3]]
           'affine',      [1.02 0.03 -3; -0.01 0.97 2]};
for motion = motions'
    m = motion{2};
    moved = scene(m(1) * x + m(3) * y + m(5), m(2) * x + m(4) * y + m(6));
    matrices = tilewise.align(cat(3, moved, scene(x, y)), scene(x, y), 'model', motion{1});
    expect(matrices, cat(3, m, eye(2, 3)), 0.005)
end
[matrices, score] = tilewise.align(cat(3, scene(x + 2, y - 1), scene(x, y)), 'search', [2 3], ...
                                   'mask', x > 20);
expect(matrices, cat(3, [1 0 2; 0 1 -1], eye(2, 3)), 0.005)
expect(score, ones(1, 1, 2), 0.001)
expect(tilewise.stack(cat(3, [1 2 3], [4 5 6]), cat(3, eye(2, 3), [1 0 1; 0 1 0]), ...
                      'weights', [3 1], 'interpolation', 'nearest'), [1 2.5 3.5])
expect(tilewise.align(single(rand(64)), single(rand(64))), NaN(2, 3, 'single'))
end

function test_errors_are_in_matlabs_order
expect_error(@() tilewise.windows(ones(4, 9), [5 2]), 'value', 'windows: ', '5x2', '4x9')
expect_error(@() tilewise.locate(ones(4, 9), ones(4, 9)), 'value', 'locate: ', '4x9')
expect_error(@() tilewise.track(ones(20, 30), ones(20, 30), 'window', [18 8], 'search', [2 3]), ...
             'value', 'track: ', '20x30', '18x8', '2x3')
expect_error(@() tilewise.align(ones(20, 30), ones(20, 31)), 'value', 'align: ', '20x30', '20x31')
field = tilewise.track(rand(40), rand(40), 'window', 8, 'search', 2);
expect_error(@() tilewise.points(field.shift, 40), 'type', 'struct')
field.centres(2, 2, 1) = 0;
expect_error(@() tilewise.points(field, 40), 'value', 'evenly spaced')
field.shift = field.shift(2:end, :, :);
expect_error(@() tilewise.points(field, 40), 'value', 'field.centres has shape 7x7x2', '6x7x2')
end
