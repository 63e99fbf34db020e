function benchmark
%BENCHMARK Time the two jobs of examples/matlab, and print a Markdown table.
%   Each time is a median, result allocation included. Each result is checked.

about = tilewise.info();
fprintf('Version %s; %s, %d threads\n\n', version(), about.simd_target, about.threads);
fprintf('| Job | Way | ms | Times tilewise''s |\n|---|---|---|---|\n');

images = rand(8, 8, 100000);
bank = rand(3, 3, 1, 4);
compare('Convolutions', {'`tilewise.convolve`', @() tilewise.convolve(images, bank), 5
                         '`convn`', @() convn(images, bank), 5
                         'a loop of `conv2`', @() convolve_in_a_loop(images, bank), 1});

B = rand(25, 20);
d = rand(40000, 1);
compare('Sum', {'`tilewise.weighted_sum`', @() tilewise.weighted_sum(B, d), 101
                'a loop that adds `d(k) * B`', @() sum_in_a_loop(B, d), 3
                '`sum(d) * B`', @() sum(d) * B, 101});

stack = rand(25, 20, 40000);
compare('Sum of a stack', {'`tilewise.weighted_sum`', @() tilewise.weighted_sum(stack, d), 11
                           'a loop that adds `d(k) * B(:, :, k)`', @() stack_in_a_loop(stack, d), 3
                           '`reshape(B, [], K) * d`', ...
                           @() reshape(reshape(stack, 500, []) * d, 25, 20), 11});
end

% Each row of `ways` is a name, a function and how often to time it. The first is ours.
function compare(job, ways)
for k = 1:size(ways, 1)
    [taken, result] = median_seconds(ways{k, 2}, ways{k, 3});
    if k == 1
        ours = taken;
        expected = result;
    end
    assert(isequal(size(result), size(expected)) && ...
           norm(result(:) - expected(:), Inf) < 1e-11 * norm(expected(:), Inf))
    row(job, ways{k, 1}, taken, ours);
end
end

function row(job, way, taken, ours)
fprintf('| %s | %s | %.3f | %.2f |\n', job, way, 1000 * taken, taken / ours);
end

function out = convolve_in_a_loop(images, bank)
out = zeros(10, 10, size(images, 3), size(bank, 4));
for m = 1:size(bank, 4)
    mask = bank(:, :, 1, m);
    for n = 1:size(images, 3)
        out(:, :, n, m) = conv2(images(:, :, n), mask);
    end
end
end

function total = sum_in_a_loop(B, d)
total = zeros(size(B));
for k = 1:numel(d)
    total = total + d(k) * B;
end
end

function total = stack_in_a_loop(B, d)
total = zeros(size(B, 1), size(B, 2));
for k = 1:numel(d)
    total = total + d(k) * B(:, :, k);
end
end
