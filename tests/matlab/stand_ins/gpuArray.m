classdef gpuArray
% Octave lacks MATLAB's class of this name.
end
