% tilewise: batches of 2-D arrays on NVIDIA GPUs and SIMD CPUs.
%
% The first two dimensions of an array are an image, and the later ones expand,
% as in pagemtimes. Sizes are [rows columns]; points are (x, y), counted from 1.
% Single images give single, and all others double.
%
% Sums
%   convolve         - Convolve pages of images with masks, as conv2 does one.
%   correlate        - Correlate pages of images with masks, as filter2 does one.
%   weighted_sum     - Add up a stack of matrices, each times its weight.
%   dot              - The sum of the products of two pages.
%   match            - Score a template at every position in a region.
%   box_sum          - The sum of every window.
%   box_mean         - The mean of every window.
%   gaussian         - Smooth with a Gaussian, or take its derivatives.
%
% Geometry
%   affine_grid      - The points to which matrices take every pixel.
%   remap            - Sample images at points, as interp2 does.
%   warp_affine      - Move images by affine matrices.
%   warp_perspective - Move images by homographies.
%   resize           - Shrink or enlarge pages of images.
%
% Motion
%   windows          - Cut images into windows.
%   locate           - Find templates in regions, to a fraction of a pixel.
%   track            - Measure how each window of a reference has moved.
%   points           - Spread a tracked field over every pixel, for remap.
%   align            - Fit the motion that lays images on a reference.
%   stack            - Average images as their matrices move them.
%   Status           - What became of a measurement.
%
% The process
%   info             - Describe this build and this machine.
%   set_num_threads  - Limit the threads of later calls on the CPU.
