% Convolve many small matrices with each of a few masks.
count = 100000;
images = rand(8, 8, count);
masks = rand(3, 3, 4);

% With a loop:
tic
looped = zeros(10, 10, count, 4);
for m = 1:4
    mask = masks(:, :, m);
    for n = 1:count
        looped(:, :, n, m) = conv2(images(:, :, n), mask);
    end
end
fprintf('loop of conv2:     %.3f s\n', toc);

% With one call. The masks go along the fourth dimension, so that each meets every image.
tic
result = tilewise.convolve(images, reshape(masks, 3, 3, 1, 4));
fprintf('tilewise.convolve: %.3f s\n', toc);

assert(isequal(size(result), size(looped)) && max(abs(result(:) - looped(:))) < 1e-13)
