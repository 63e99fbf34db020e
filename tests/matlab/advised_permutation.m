function [name, order] = advised_permutation(call)
%ADVISED_PERMUTATION The arguments of the permute(...) that a call's error offers.

try
    call();
catch problem
    parts = regexp(problem.message, 'permute\((\w+), (\[.*?\])\)', 'tokens', 'once');
    name = parts{1};
    order = eval(parts{2});
    return
end
error('%s raised no error', func2str(call));
end
