function [taken, result] = median_seconds(work, runs)
%MEDIAN_SECONDS Time whole calls, the result's allocation included.
times = zeros(runs, 1);
for k = 1:runs
    clear result
    start = tic;
    result = work();
    times(k) = toc(start);
end
taken = median(times);
end
