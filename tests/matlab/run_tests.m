function run_tests(varargin)
%RUN_TESTS Run the files named, such as 'test_sums', with the package on the path.
%   Each file returns its local functions, of which those named test_... are run.

failures = 0;
for file = varargin
    tests = feval(file{1});
    for k = 1:numel(tests)
        name = func2str(tests{k});
        if ~strncmp(name, 'test_', 5), continue, end
        rand('state', 1);
        try
            tests{k}();
            fprintf('ok      %s: %s\n', file{1}, name);
        catch problem
            failures = failures + 1;
            fprintf('FAILED  %s: %s\n%s\n', file{1}, name, problem.message);
            for frame = problem.stack(:)'
                fprintf('        %s, line %d\n', frame.name, frame.line);
            end
        end
    end
end
assert(failures == 0, '%d tests failed', failures)
end
