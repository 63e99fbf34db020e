function tests = test_sums
% Convolutions, boxes, weighted sums, dots and matches against conv2, filter2 and plain loops.
tests = localfunctions;
end

function test_every_mode_equals_conv2_and_filter2
frame = rand(6, 9);
for sides = [1 1; 3 3; 2 5; 4 3; 4 6; 6 9; 7 2; 2 12; 8 11]'
    mask = rand(sides');
    for mode = {'full', 'same', 'valid'}
        option = {'mode', mode{1}};
        expect(tilewise.convolve(frame, mask, option{:}), conv2(frame, mask, mode{1}), 1e-13)
        expect(tilewise.correlate(frame, mask, option{:}), filter2(mask, frame, mode{1}), 1e-13)
        sums = conv2(frame, ones(sides'), mode{1});
        expect(tilewise.box_sum(frame, sides, option{:}), sums, 1e-13)
        expect(tilewise.box_mean(frame, sides, option{:}), sums / prod(sides), 1e-13)
    end
end
end

function test_gaussian_equals_conv2_with_its_weights
frames = rand(12, 17, 2);
y = (-6:6)';
x = -2:2;
down = exp(-y .^ 2 / (2 * 1.5 ^ 2));
along = exp(-x .^ 2 / (2 * 0.5 ^ 2));
mask = (-y / 1.5 ^ 2 .* down / sum(down)) * (along / sum(along));
slopes = tilewise.gaussian(frames, [1.5 0.5], 'order', [1 0], 'boundary', 'constant');
expect(slopes, convn(frames, mask, 'same'), 1e-13)
expect(tilewise.gaussian(frames, 0), frames)
end

function test_default_modes
expect(tilewise.convolve([1 2 3], [1 10]), [1 12 23 30])
expect(tilewise.correlate([1 2 3], [1 10]), [10 21 32 3])
expect(tilewise.box_sum(magic(3), 2), [17 19; 21 23])
expect(tilewise.box_mean(magic(3), 3), 5, 1e-15)
end

function test_same_starts_at_half_the_mask
expect(tilewise.convolve([1 2 3], [1 10], 'mode', 'same'), [12 23 30])
expect(tilewise.convolve([1; 2; 3], [1; 10], 'mode', 'same'), [12; 23; 30])
end

function test_boundaries
frame = rand(4, 5);
mask = rand(4, 3);
% The rows and columns of the extended image; the last of each is the fill.
rules = {'constant', [5 1:4 5 5], [6 1:5 6]
         'nearest',  [1 1:4 4 4], [1 1:5 5]
         'reflect',  [1 1:4 4 3], [1 1:5 5]
         'mirror',   [2 1:4 3 2], [2 1:5 4]
         'wrap',     [4 1:4 1 2], [5 1:5 1]};
source = 7 * ones(5, 6);
source(1:4, 1:5) = frame;
for rule = rules'
    extended = source(rule{2}, rule{3});
    options = {'mode', 'same', 'boundary', rule{1}, 'fill', 7};
    expect(tilewise.convolve(frame, mask, options{:}), conv2(extended, mask, 'valid'), 1e-13)
    expect(tilewise.box_sum(frame, [4 3], options{:}), conv2(extended, ones(4, 3), 'valid'), 1e-13)
end
end

function test_pages_expand
images = rand(5, 7, 40);
masks = rand(2, 3, 40);
bank = rand(2, 3, 1, 3);
[shared, paired] = deal(zeros(6, 9, 40));
banked = zeros(6, 9, 40, 3);
for n = 1:40
    shared(:, :, n) = conv2(images(:, :, n), masks(:, :, 1));
    paired(:, :, n) = conv2(images(:, :, n), masks(:, :, n));
    for m = 1:3
        banked(:, :, n, m) = conv2(images(:, :, n), bank(:, :, 1, m));
    end
end
expect(tilewise.convolve(images, masks(:, :, 1)), shared, 1e-13)
expect(tilewise.convolve(images, masks), paired, 1e-13)
expect(tilewise.convolve(images, bank), banked, 1e-13)
expect(tilewise.convolve(images(:, :, 1), bank), banked(:, :, 1, :), 1e-13)
end

function test_only_single_images_give_single
mask = [0.5 1; 2 -1];
for type = {'double', 'single', 'logical', 'int8', 'uint8', 'int16', 'uint16', 'int32', ...
            'uint32', 'int64', 'uint64'}
    frame = feval(type{1}, [120 0 -3; 100 127 0; 5 90 111; 0 1 2]);
    values = double(frame);
    as_result = @double;
    if isa(frame, 'single'), as_result = @single; end
    expect(tilewise.convolve(frame, mask), as_result(conv2(values, mask)))
    expect(tilewise.convolve(mask, frame), conv2(mask, values))
    expect(tilewise.box_sum(frame, 2), as_result(conv2(values, ones(2), 'valid')))
    expect(tilewise.weighted_sum(frame, [1 2]), as_result(3 * values))
    expect(tilewise.dot(single(values), frame), as_result(sum(values(:) .^ 2)))
    expect(tilewise.match(frame, frame, 'metric', 'sad'), as_result(0))
    expect(tilewise.warp_affine(frame, feval(type{1}, eye(3))), as_result(values))
    expect(tilewise.remap(frame, feval(type{1}, ones(1, 1, 2))), as_result(values(1)))
end
expect(tilewise.convolve(uint8([200 101 250]), [0.5 1 0.5], 'mode', 'same'), [250.5 326 300.5])
end

function test_dtype
expect(tilewise.convolve(uint8([1 2]), 2, 'dtype', 'single'), single([2 4]))
expect(tilewise.convolve(single([1 2]), 2, 'dtype', 'double'), [2 4])
expect(tilewise.box_sum(int32([2e9 2e9 1]), [1 3], 'dtype', 'int64'), int64(4000000001))
end

function test_arrays_that_octave_stores_in_short
swap = eye(3);
swap = swap(:, [2 1 3]);
expect(tilewise.convolve(1:5, eye(2)), conv2(1:5, eye(2)))
expect(tilewise.convolve(swap, find([1 0 1])), conv2(swap, [1 3]))
expect(tilewise.convolve(ones(1, 20000), 2), 2 * ones(1, 20000))
end

function test_empty_batches_and_images
expect(tilewise.convolve(zeros(4, 5, 0), ones(2)), zeros(5, 6, 0))
expect(tilewise.convolve([], ones(2), 'mode', 'same'), [])
expect(tilewise.convolve([], ones(2), 'mode', 'valid'), [])
expect(tilewise.box_sum(ones(3, 5, 2), [4 2]), zeros(0, 4, 2))
expect(tilewise.weighted_sum(zeros(2, 3, 0), []), zeros(2, 3))
expect(tilewise.dot([], []), 0)
end

function test_a_nan_reaches_only_its_windows
expect(tilewise.box_sum([1 NaN 1 1 1 1 1], [1 3], 'mode', 'same'), [NaN NaN NaN 3 3 3 2])
end

function test_weighted_sum
stack = rand(4, 3, 5, 2);
weights = rand(5, 2);
[shared, paired] = deal(zeros(4, 3, 2));
for n = 1:2
    for k = 1:5
        shared(:, :, n) = shared(:, :, n) + weights(k, 1) * stack(:, :, k, n);
        paired(:, :, n) = paired(:, :, n) + weights(k, n) * stack(:, :, k, n);
    end
end
for form = {[5 1], [1 5], [1 1 5]}
    expect(tilewise.weighted_sum(stack, reshape(weights(:, 1), form{1})), shared, 1e-14)
end
expect(tilewise.weighted_sum(stack, weights), paired, 1e-14)
one = stack(:, :, 1);
expect(tilewise.weighted_sum(one, weights), one .* reshape(sum(weights), 1, 1, 2), 1e-14)
end

function test_dot
patches = rand(4, 6, 5);
references = rand(4, 6, 1, 3);
expect(tilewise.dot(patches, references), sum(sum(patches .* references, 1), 2), 1e-13)
end

function test_match
regions = rand(7, 10, 2);
template = rand(3, 4);
centred = @(x) x(:) - mean(x(:));
metrics = {'product', @(r, t) r(:)' * t(:)
           'ssd',     @(r, t) norm(r(:) - t(:)) ^ 2
           'zssd',    @(r, t) norm(centred(r) - centred(t)) ^ 2
           'sad',     @(r, t) norm(r(:) - t(:), 1)
           'zncc',    @(r, t) centred(r)' * centred(t) / norm(centred(r)) / norm(centred(t))};
for metric = metrics'
    scores = zeros(5, 7, 2);
    for k = 1:numel(scores)
        [i, j, n] = ind2sub(size(scores), k);
        scores(k) = metric{2}(regions(i:i + 2, j:j + 3, n), template);
    end
    expect(tilewise.match(regions, template, 'metric', metric{1}), scores, 1e-12)
end
expect(tilewise.match(regions, template), scores, 1e-12)
end
