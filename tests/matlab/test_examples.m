function tests = test_examples
% The examples of the help texts and of the manual, and the example scripts.
tests = localfunctions;
end

function path = in_checkout(varargin)
path = fullfile(fileparts(mfilename('fullpath')), '..', '..', varargin{:});
end

function run_alone(code)
evalc(code);
end

function test_every_function_has_help_with_an_example
contents = fileread(in_checkout('matlab', '+tilewise', 'Contents.m'));
files = dir(in_checkout('matlab', '+tilewise', '*.m'));
names = setdiff(strrep({files.name}, '.m', ''), 'Contents');
assert(numel(names) > 10)
for name = names
    assert(~isempty(strfind(contents, [' ' name{1} ' '])), 'Contents.m lacks %s', name{1})
    text = evalc(['help tilewise.' name{1}]);
    example = regexp(text, 'Example:(.*assert.*)See also', 'tokens', 'once');
    assert(~isempty(example), 'help tilewise.%s shows no example', name{1})
    run_alone(example{1});
end
end

function test_the_manual
blocks = regexp(fileread(in_checkout('docs', 'matlab.md')), '```matlab(.*?)```', 'tokens');
assert(~isempty(blocks))
blocks = [blocks{:}];
run_alone([blocks{:}]);
end

% Each script compares its two ways. The first runs on fewer images, to save time.
function test_the_scripts
script = fileread(in_checkout('examples', 'matlab', 'many_convolutions.m'));
run_alone(strrep(script, '100000', '100'));
run_alone(fileread(in_checkout('examples', 'matlab', 'repeated_sum.m')));
end
