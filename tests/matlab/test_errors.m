function tests = test_errors
% Bad calls raise a tilewise: error in MATLAB's terms, and the interpreter lives on.
tests = localfunctions;
end

function test_shapes_are_in_matlabs_order
expect_error(@() tilewise.convolve(ones(8, 9, 100), ones(3, 3, 4)), 'value', 'convolve: ', ...
             '100x1 pages of images', '4x1 pages of masks', 'permute(masks, [1 2 4 3])')
expect_error(@() tilewise.remap(ones(8, 9, 3), ones(2, 2, 2, 4)), 'value', ...
             'permute(points, [1 2 3 5 4])')
expect_error(@() tilewise.convolve(ones(3), ones(0, 2)), 'value', 'masks has shape 0x2')
expect_error(@() tilewise.dot(ones(2, 3), ones(2, 4, 5)), 'value', '2x3', '2x4x5', ...
             'first two dimensions')
expect_error(@() tilewise.match(ones(2, 3), ones(4, 5)), 'value', 'templates 4x5', 'regions 2x3')
expect_error(@() tilewise.weighted_sum(ones(2, 3, 4), 1:5), 'value', '2x3x4 has K = 4', 'K = 5')
expect_error(@() tilewise.box_sum(ones(3), [2 0]), 'value', 'size is 2x0', 'at least 1')
expect_error(@() tilewise.affine_grid(eye(3), [2^30 1]), 'value', 'shape is 1073741824x1', '2^30')
expect_error(@() tilewise.warp_affine(ones(3), ones(3, 2)), 'value', ...
             'matrices has shape 3x2', '2x3')
expect_error(@() tilewise.remap(ones(3), ones(4, 2)), 'value', ...
             'points has shape 4x2', 'cat(3, x, y)')
expect_error(@() tilewise.convolve(ones([ones(1, 10) 2]), 1), 'value', 'images', 'at most 8')
expect_error(@() tilewise.convolve(ones([ones(1, 30) 2]), 1), 'value', 'images', 'at most 8')
end

function test_the_advice_on_pages_works
cases = {'convolve',     'images', [8 9 5],     'masks',    [3 3 4],     [10 11 5 4]
         'convolve',     'images', [8 9 5 2],   'masks',    [3 3 4 3],   [10 11 5 2 4 3]
         'warp_affine',  'images', [8 9 3 5],   'matrices', [2 3 5],     [8 9 3 5]
         'remap',        'images', [8 9 5],     'points',   [4 6 2 3 5], [4 6 3 5]
         'weighted_sum', 'stack',  [8 9 2 5 3], 'weights',  [2 4],       [8 9 5 3 4]};
for each = cases'
    given = struct(each{2}, rand(each{3}), each{4}, rand(each{5}));
    call = @(given) feval(['tilewise.' each{1}], given.(each{2}), given.(each{4}));
    [name, order] = advised_permutation(@() call(given));
    given.(name) = permute(given.(name), order);
    expect(size(call(given)), each{6})
end
end

function test_the_advice_on_transposed_matrices_works
for pages = {[1 1], [1 1 2], [1 1 2 3]}
    matrices = repmat([1 0 0; 0 1 0; 1 0 1], pages{1});
    [~, order] = advised_permutation(@() tilewise.warp_affine([1 2 3], matrices));
    expect(tilewise.warp_affine([1 2 3], permute(matrices, order)), repmat([0 1 2], pages{1}))
end
end

function test_the_advice_on_sizes_and_classes_works
frame = rand(20, 70);
expect_error(@() tilewise.track(frame, frame), 'value', 'window 10x32 and search 4x8 fit')
field = tilewise.track(frame, frame, 'window', [10 32], 'search', [4 8]);
expect(size(field.score), [1 2])
expect_error(@() tilewise.windows(frame, 30), 'value', 'at most 20x70')
expect(tilewise.windows(frame, [20 70]), frame)
expect(tilewise.convolve(1, full(speye(2))), eye(2))
field = struct('shift', zeros(1, 1, 2, 'int8'), 'centres', ones(1, 1, 2));
expect_error(@() tilewise.points(field, 1), 'type', 'single or double')
field.shift = single(field.shift);
expect(tilewise.points(field, 1), ones(1, 1, 2, 'single'))
end

function test_arrays_are_refused_by_name
expect_error(@() tilewise.convolve([1i 2], 1), 'type', 'images is a 1x2 complex double')
expect_error(@() tilewise.convolve(1, speye(2)), 'type', 'sparse', 'full(masks)')
expect_error(@() tilewise.convolve('abc', 1), 'type', 'images is a 1x3 char')
expect_error(@() tilewise.convolve({1}, 1), 'type', 'images is of class cell')
end

function test_bad_options
call = @(varargin) @() tilewise.convolve(1, 1, varargin{:});
expect_error(@() tilewise.convolve(1), 'value', 'masks is missing', ...
             'tilewise.convolve(images, masks)')
expect_error(call('wrap'), 'value', '''wrap'' stands alone')
expect_error(call(3, 4), 'type', 'argument 3 is 3', 'name')
expect_error(call('shape', 'same'), 'value', 'no option ''shape''', ...
             '''mode'', ''boundary'', ''fill''')
expect_error(call('mode', '100%s\n'), 'value', 'mode is ''100%s\n''', '''valid''')
expect_error(call('mode', 1), 'type', 'mode is 1')
expect_error(call('fill', [1 2]), 'type', 'fill is [1 2]')
expect_error(call('dtype', 'int8'), 'type', 'int8', 'single, double, uint8')
expect_error(call('dtype', 'float'), 'type', '''float''', '''single''')
expect_error(call('device', 'gpu'), 'value', '''cuda''')
expect_error(call('device', 'cuda:99'), 'device', 'convolve: ')
expect_error(@() tilewise.gaussian(1, [1 1 1]), 'type', 'sigma', '[rows columns]')
expect_error(@() tilewise.box_sum(1, 2.5), 'type', 'size is 2.5', 'whole')
expect_error(@() tilewise.box_sum(1, [1 1 1]), 'type', '[rows columns]')
expect_error(@() tilewise.warp_affine(1, eye(3), 'inverse', 2), 'type', 'true or false')
expect_error(@() tilewise.set_num_threads(0), 'value', 'at least 1')
end

function test_options_ignore_case_and_the_last_counts
expect(tilewise.convolve([1 2 3], [1 10], 'mode', 'full', 'Mode', 'SAME', 'fill', []), [12 23 30])
end

function test_gpuarray_and_string
if exist('OCTAVE_VERSION', 'builtin')
    folder = fullfile(fileparts(mfilename('fullpath')), 'stand_ins');
    addpath(folder);
    restore = onCleanup(@() rmpath(folder));
end
expect_error(@() tilewise.convolve(gpuArray(), 1), 'type', 'gpuArray', 'gather(images)', ...
             '''device'', ''cuda''')
expect_error(@() tilewise.windows(gpuArray(), 1), 'type', 'gather(images)')
assert(isempty(strfind(lasterr(), 'device')))
expect(tilewise.convolve([1 2 3], [1 10], string('mode'), string('same')), [12 23 30])
end

function test_running_out_of_memory
expect_error(@() tilewise.affine_grid(eye(3), 2^25), 'memory', 'affine_grid: ')
expect_error(@() tilewise.affine_grid(eye(3), 2^29), 'memory', 'affine_grid: ')
expect(tilewise.affine_grid(eye(3), 1), ones(1, 1, 2))
end

function test_any_value_in_any_place_works_or_is_refused
values = {[], zeros(0, 3), zeros(3, 0, 2), zeros(2, 3, 0), -1, NaN, Inf, 1e300, 1:2, eye(3), ...
          true, int64(2), ones(2, 2, 2), ones([ones(1, 13) 2]), 1i, sparse(1), '', 'same', ...
          ['ab'; 'cd'], {}, {1}, struct(), struct('shift', {1, 2}), @sin, containers.Map()};
frame = rand(24);
edge = {'boundary', 'wrap', 'fill', 0, 'dtype', 'single', 'device', 'cpu'};
calls = {{'convolve', frame, 1, 'mode', 'same', edge{:}}
         {'weighted_sum', frame, 1}
         {'dot', frame, frame}
         {'match', frame, 1, 'metric', 'sad'}
         {'box_sum', frame, 1}
         {'affine_grid', eye(3), 2}
         {'remap', frame, ones(1, 1, 2), 'interpolation', 'cubic'}
         {'warp_affine', frame, eye(3), 'shape', 2, 'inverse', true}
         {'windows', frame, 2, 'step', 1}
         {'locate', frame, eye(3), 'refine', 'gradient'}
         {'track', frame, frame, 'window', 8, 'search', 2, 'step', 4, 'validate', true}
         {'points', tilewise.track(frame, frame, 'window', 8, 'search', 2), 4}
         {'align', frame, frame, 'model', 'rigid'}
         {'internal.tilewise', 'dot', 1, 1}};
for call = calls'
    for place = 2:numel(call{1})
        for value = values
            spoilt = call{1};
            spoilt(place) = value;
            try
                [~] = feval(['tilewise.' spoilt{1}], spoilt{2:end});
            catch problem
                assert(strncmp(problem.identifier, 'tilewise:', 9), '%s, argument %d: %s', ...
                       spoilt{1}, place - 1, problem.message)
            end
        end
    end
end
end
