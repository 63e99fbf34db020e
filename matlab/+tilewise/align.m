function matrices = align(varargin)
%ALIGN Fit the motion that lays images on a reference.
%   MATRICES = tilewise.align(IMAGES, REFERENCE, NAME, VALUE, ...)
%
%   IMAGES and REFERENCE are HxWx.... MATRICES is 2x3x..., and
%   tilewise.warp_affine(IMAGES, MATRICES) lies on the reference. It finds drifts of
%   up to a quarter of the image and turns of up to 10 degrees, and ignores parts
%   that move otherwise. Images that do not agree give a NaN matrix.
%
%   Options:
%     'model'          'translation' (default), 'rigid' or 'affine'.
%     'device'         'cuda' or 'cuda:1' does the work on that GPU.
%
%   Example:
%     scene = tilewise.box_mean(rand(160, 180), 5);
%     matrix = tilewise.align(scene(11:138, 16:143), scene(8:135, 11:138));
%     assert(norm(matrix - [1 0 5; 0 1 3]) < 0.05)
%
%   See also tilewise.warp_affine, tilewise.track.

matrices = tilewise.internal.tilewise('align', varargin{:});
end
