function expect(actual, expected, tolerance)
%EXPECT Compare class, size and every element. By default they are equal; NaN equals NaN.

if nargin < 3, tolerance = 0; end
assert(strcmp(class(actual), class(expected)), 'got %s, not %s', class(actual), class(expected))
assert(isequal(size(actual), size(expected)), 'got size %s, not %s', ...
       mat2str(size(actual)), mat2str(size(expected)))
agrees = abs(double(actual) - double(expected)) <= tolerance | (isnan(actual) & isnan(expected));
at = find(~agrees, 1);
assert(isempty(at), 'element %d is %.17g, not %.17g', at, actual(at), expected(at))
end
