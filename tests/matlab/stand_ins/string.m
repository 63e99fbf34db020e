classdef string
% Octave lacks MATLAB's class of this name.
    properties
        text
    end
    methods
        function self = string(text)
            self.text = text;
        end
        function text = char(self)
            text = self.text;
        end
    end
end
