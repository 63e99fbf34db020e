% Add d(k) * B to a total, for many k.
B = rand(25, 20);
d = rand(40000, 1);

% With a loop:
tic
looped = zeros(size(B));
for k = 1:numel(d)
    looped = looped + d(k) * B;
end
fprintf('loop:                  %.6f s\n', toc);

% With one call. If each k had its own matrix, B would be 25x20x40000 and the call the same.
tic
result = tilewise.weighted_sum(B, d);
fprintf('tilewise.weighted_sum: %.6f s\n', toc);

assert(norm(result - looped) < 1e-11 * norm(looped))
