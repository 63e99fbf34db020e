function expect_error(call, kind, varargin)
%EXPECT_ERROR Check that a call raises tilewise:KIND, with each of the given parts in its message.

try
    call();
catch problem
    assert(strcmp(problem.identifier, ['tilewise:' kind]), '%s raised %s: %s', func2str(call), ...
           problem.identifier, problem.message)
    for part = varargin
        assert(~isempty(strfind(problem.message, part{1})), '"%s" lacks "%s"', ...
               problem.message, part{1})
    end
    return
end
error('%s raised no error', func2str(call));
end
