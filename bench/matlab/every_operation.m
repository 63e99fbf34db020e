function every_operation
%EVERY_OPERATION Time each operation on a small and a large input, and print a Markdown table.
%   Each is checked against the usual way without tilewise. In Octave, first run `pkg load image`.

small = jobs(90, 120);
large = jobs(1500, 2000);
fprintf('| Operation | Small, ms | Lead | Large, ms | Lead | Over |\n|---|---|---|---|---|---|\n');
for k = 1:size(small, 1)
    fprintf('| `%s` | %s | %s | %s |\n', small{k, 1}, figures(small(k, :), 51), ...
            figures(large(k, :), 3), small{k, 2});
end
end

% Each row is a name, the other way's, our call and theirs.
function rows = jobs(h, w)
image = tilewise.gaussian(rand(h, w), 1.5);
moved = circshift(image, [2 3]);
pages = reshape(image, 20, 20, []);
weights = rand(size(pages, 3), 1);
bank = rand(2, 2, 1, 4);
mask = rand(21);
template = image(1:24, 1:24);
bell = exp(-(-12:12) .^ 2 / 18);
bell = bell / sum(bell);
matrix = [0.9 0.05 1; 0.02 0.9 1];
[x, y] = meshgrid(1:w, 1:h);
grid = @() cat(3, 0.9 * x + 0.05 * y + 1, 0.02 * x + 0.9 * y + 1);
points = grid();
sampled = @(at) interp2(image, at(:, :, 1), at(:, :, 2));
inside = @(scores) scores(24:h, 24:w);
rows = {
    'convolve', '`convn`', @() tilewise.convolve(pages, bank), @() convn(pages, bank)
    'correlate', '`filter2`', @() tilewise.correlate(image, mask, 'same'), @() filter2(mask, image)
    'gaussian', '`conv2` by two factors', @() tilewise.gaussian(image, 3, 'boundary', 'constant'), ...
        @() conv2(bell, bell, image, 'same')
    'box_sum', '`conv2` by two factors', @() tilewise.box_sum(image, 7), ...
        @() conv2(ones(7, 1), ones(1, 7), image, 'valid')
    'weighted_sum', 'a matrix product', @() tilewise.weighted_sum(pages, weights), ...
        @() reshape(pages, 400, []) * weights
    'dot', 'a matrix product', @() tilewise.dot(pages, pages(:, :, 1)), ...
        @() reshape(pages(:, :, 1), 1, 400) * reshape(pages, 400, [])
    'match', '`normxcorr2`', @() tilewise.match(image, template), ...
        @() inside(normxcorr2(template, image))
    'affine_grid', 'sums of `meshgrid`', @() tilewise.affine_grid(matrix, [h w]), grid
    'remap', '`interp2`', @() tilewise.remap(image, points), @() sampled(points)
    'warp_affine', '`interp2`', @() tilewise.warp_affine(image, matrix, 'inverse', true), ...
        @() sampled(grid())
    'resize', '`imresize`', @() tilewise.resize(image, 2 * [h w]), ...
        @() imresize(image, 2, 'bilinear')
    'align', '`fft2`, in whole pixels', @() translation(tilewise.align(moved, image)), ...
        @() peak_of(real(ifft2(fft2(moved) .* conj(fft2(image)))))
};
end

function text = figures(job, runs)
[ours, found] = median_seconds(job{3}, max(runs, 11));
[theirs, expected] = median_seconds(job{4}, runs);
assert(norm(found(:) - expected(:), Inf) < 1e-3 * norm(expected(:), Inf), job{1})
text = sprintf('%.2f | %.1f', 1000 * ours, theirs / ours);
end

function shift = translation(matrix)
shift = -matrix(:, 3);
end

function shift = peak_of(scores)
[~, place] = max(scores(:));
[row, column] = ind2sub(size(scores), place);
shift = [column; row] - 1;
end
