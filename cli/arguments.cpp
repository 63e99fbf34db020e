// The subcommands, their options and their help. CLI11 is slow to compile, so only this file
// includes it.
#include "arguments.hpp"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <array>
#include <stdexcept>

namespace tilewise::cli {
namespace {

constexpr const char* about_arrays = R"(Arrays:
  An array is a file (.npy, .mat, TIFF, PNG) or a matrix written out, such as "1 2; 3 4".
  data.mat:counts picks a variable, and frames.tif:0 the first page. Pages and colours are a batch.
  Sizes are ROWS,COLUMNS or one number. Points are (x, y), from (0, 0) at the top left pixel.)";

// Adds one subcommand's arguments, which are all kept in one Arguments.
class Subcommand {
 public:
  Subcommand(CLI::App& parent, Arguments& to, const std::string& name, const char* summary,
             const std::string& example)
      : app_(*parent.add_subcommand(name, summary)), to_(to) {
    std::string library_name = name;
    std::ranges::replace(library_name, '-', '_');
    app_.callback([&to, library_name] { to.command = library_name; });
    app_.footer(about_arrays + ("\n\nExample:\n  tilewise " + name) + " " + example);
  }

  Subcommand& array(const char* name, const char* help, bool required = true) {
    const auto keep = [&arrays = to_.arrays](const std::string& text) { arrays.push_back(text); };
    app_.add_option_function<std::string>(name, keep, help)->type_name("ARRAY")->required(required);
    return *this;
  }

  Subcommand& option(const char* name, Arguments::Text& to, const char* type,
                     const std::string& help, bool required = false) {
    const auto keep = [&to](const std::string& text) { to = text; };
    app_.add_option_function<std::string>(name, keep, help)->type_name(type)->required(required);
    return *this;
  }

  Subcommand& number(const char* name, std::optional<int>& to, const char* help) {
    app_.add_option_function<int>(name, [&to](int value) { to = value; }, help);
    return *this;
  }

  Subcommand& flag(const char* name, bool& to, const char* help) {
    app_.add_flag(name, to, help);
    return *this;
  }

  Subcommand& boundary(const std::string& usual = "constant") {
    option("--boundary", to_.boundary, "NAME",
           "Beyond the edge: constant, nearest, reflect, mirror or wrap (default " + usual + ")");
    app_.add_option("--fill", to_.fill, "The constant (default 0)")->type_name("NUMBER");
    return *this;
  }

  Subcommand& sliding(const char* modes) {
    return option("--mode", to_.mode, "NAME", modes).boundary();
  }

  Subcommand& sampling() {
    return option("--interpolation", to_.interpolation, "NAME",
                  "nearest, linear (default) or cubic")
        .boundary();
  }

  Subcommand& finding() {
    return option("--metric", to_.metric, "NAME", "zncc (default), ssd, zssd or sad")
        .option("--refine", to_.refine, "NAME", "gradient (default), quadratic or none")
        .option("--score", to_.score, "FILE", "Write the scores")
        .option("--status", to_.status, "FILE", "Write 0 ok, 1 edge, 2 undefined or 3 outlier");
  }

  Subcommand& aligning() {
    return option("--aligned", to_.aligned, "FILE", "Write the images, laid on the reference")
        .sampling();
  }

  // Ends every operation's options.
  void result(const std::string& formats = ".npy, .mat or .tif") {
    option("-o,--output", to_.output, "FILE", formats + " (default: print the result)");
    flag("--v7.3", to_.mat_7_3, "Write .mat as version 7.3 (default: only from 2 GB on)");
    option("--dtype", to_.dtype, "TYPE", "Of the result, such as float32 or float64");
    option("--device", to_.device, "NAME", "cpu (default), cuda, or such as cuda:1");
    number("--threads", to_.threads, "On the CPU (default: every core)");
  }

 private:
  CLI::App& app_;
  Arguments& to_;
};

void add_sums(CLI::App& app, Arguments& to) {
  const auto add_filter = [&](const char* name, const char* summary, const char* example) {
    Subcommand(app, to, name, summary, example)
        .array("images", "[..., H, W]")
        .array("masks", "[..., h, w]")
        .sliding("full (default), same or valid")
        .flag("--bank", to.bank, "Apply every mask to every image")
        .result();
  };
  add_filter("convolve", "Convolve images with masks",
             R"(frames.tif "1 2 1; 2 4 2; 1 2 1" --mode same -o smooth.tif)");
  add_filter("correlate", "Slide masks over images, without flipping them",
             "frames.tif masks.npy --bank -o responses.npy");
  Subcommand(app, to, "weighted-sum", "Add up the images of a stack, each times its weight",
             R"(frames.tif "[1 4 6 4 1] / 16" -o blend.tif)")
      .array("stack", "[..., K, H, W]")
      .array("weights", "[..., K]")
      .number("--axis", to.axis, "Which of the stack's axes is K, counting from 0")
      .result();
  Subcommand(app, to, "dot", "Sum the products of two images' pixels", "frames.tif a.png")
      .array("a", "[..., H, W]")
      .array("b", "[..., H, W]")
      .flag("--bank", to.bank, "Pair every image of a with every image of b")
      .result();
  Subcommand(app, to, "match", "Score a template at every position in a region",
             "frames.tif patch.npy --metric ssd -o scores.npy")
      .array("regions", "[..., H, W]")
      .array("templates", "[..., h, w]")
      .option("--metric", to.metric, "NAME", "zncc (default), product, ssd, zssd or sad")
      .flag("--bank", to.bank, "Match every template in every region")
      .result();
  const auto add_box = [&](const char* name, const char* summary, const char* example) {
    Subcommand(app, to, name, summary, example)
        .array("images", "[..., H, W]")
        .option("--size", to.size, "SIZE", "Of the window", true)
        .sliding("valid (default), same or full")
        .result();
  };
  add_box("box-sum", "Sum every window of the images", "data.mat:counts --size 5 -o sums.npy");
  add_box("box-mean", "Average every window of the images",
          "frames.tif --size 3,7 --mode same --boundary reflect -o means.mat:background");
  Subcommand(app, to, "gaussian", "Smooth images with a Gaussian, or take its derivatives",
             "frames.tif --sigma 1.5 --order 0,1 -o slopes.npy")
      .array("images", "[..., H, W]")
      .option("--sigma", to.sigma, "SIZE", "The standard deviation, in pixels", true)
      .option("--order", to.order, "SIZE", "Of the derivative: 0 (default), 1 or 2")
      .boundary("reflect")
      .result();
}

void add_geometry(CLI::App& app, Arguments& to) {
  Subcommand(app, to, "affine-grid", "Compute where a matrix takes each pixel",
             R"("0.5 0 0; 0 0.5 0" --shape 96,128 -o grid.npy)")
      .array("matrices", "[..., 2, 3] or [..., 3, 3]")
      .option("--shape", to.shape, "SIZE", "Of the grid", true)
      .result();
  Subcommand(app, to, "remap", "Sample images at given points",
             "frames.tif points.npy --interpolation cubic -o sampled.tif")
      .array("images", "[..., H, W]")
      .array("points", "[..., H', W', 2]")
      .sampling()
      .flag("--bank", to.bank, "Sample every image at every set of points")
      .result();
  Subcommand(app, to, "warp-affine", "Move images by matrices",
             R"(frames.tif "1 0 2.5; 0 1 -4" -o moved.tif)")
      .array("images", "[..., H, W]")
      .array("matrices", "[..., 2, 3] or [..., 3, 3]")
      .option("--shape", to.shape, "SIZE", "Of the result (default: that of the images)")
      .flag("--inverse", to.inverse, "The matrices lead from the result to the images")
      .sampling()
      .flag("--bank", to.bank, "Move every image by every matrix")
      .result();
}

void add_motion(CLI::App& app, Arguments& to) {
  const char* formats = ".csv or .mat; .npy or .tif for the shifts alone";
  Subcommand(app, to, "locate", "Find templates in regions, to a fraction of a pixel",
             "frames.tif patch.npy -o positions.csv")
      .array("regions", "[..., H, W]")
      .array("templates", "[..., h, w]")
      .finding()
      .flag("--bank", to.bank, "Find every template in every region")
      .result(formats);
  Subcommand(app, to, "track", "Measure a field of shifts from a reference to images",
             "b.png a.png --window 32 -o field.csv")
      .array("images", "[..., H, W]")
      .array("reference", "[..., H, W]")
      .option("--window", to.window, "SIZE", "Of the windows (default 32)")
      .option("--search", to.search, "SIZE", "The largest shift to find (default 8)")
      .option("--step", to.step, "SIZE", "Between windows (default: half a window)")
      .flag("--no-validate", to.no_validate, "Keep vectors that disagree with their neighbours")
      .finding()
      .aligning()
      .result(formats);
  Subcommand(app, to, "align", "Fit the matrices that lay images on a reference",
             "frames.tif frames.tif:0 --model rigid --aligned steady.tif -o matrices.csv")
      .array("images", "[..., H, W]")
      .array("reference", "[..., H, W]")
      .option("--model", to.model, "NAME", "translation (default), rigid or affine")
      .aligning()
      .result("The matrices: .npy, .mat or .csv");
}

bool is_whole_number(const std::string& word) {
  return !word.empty() && word.find_first_not_of("0123456789") == std::string::npos;
}

// Respells what people type and CLI11 would not take.
std::vector<std::string> words_of(int argc, const char* const* argv) {
  constexpr std::array size_options = {"--size", "--shape", "--window", "--search", "--step"};
  std::vector<std::string> words;
  for (int i = 1; i < argc; ++i) {
    std::string word = argv[i];
    if (i == 1) std::ranges::replace(word, '_', '-');
    // These start a matrix, not an option.
    if (word.starts_with("-.") || word.starts_with("-inf") || word.starts_with("-Inf")) {
      word.insert(0, 1, ' ');
    }
    if (words.size() > 1 && std::ranges::count(size_options, words[words.size() - 2]) > 0 &&
        is_whole_number(words.back()) && is_whole_number(word)) {
      words.back() += ',' + word;  // --size 3 5
    } else {
      words.push_back(word);
    }
  }
  return words;
}

}  // namespace

std::optional<Arguments> parse_arguments(int argc, const char* const* argv) {
  Arguments to;
  CLI::App app("Batches of small 2-D arrays on NVIDIA GPUs and SIMD CPUs", "tilewise");
  app.set_version_flag("--version", "tilewise " TILEWISE_VERSION);
  app.require_subcommand(0, 1);
  app.footer(std::string(about_arrays) + "\n\nEach subcommand has --help, with an example.");
  add_sums(app, to);
  add_geometry(app, to);
  add_motion(app, to);
  Subcommand(app, to, "info", "Describe this machine, or how an array is read", "frames.tif")
      .array("array", "Print its shape and type", false);

  std::vector<std::string> words = words_of(argc, argv);
  std::ranges::reverse(words);  // As CLI11 takes them.
  try {
    app.parse(words);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    const std::vector<CLI::App*> chosen = app.get_subcommands();
    const std::string name = chosen.empty() ? "" : chosen[0]->get_name() + " ";
    throw std::runtime_error(error.what() + ("; see tilewise " + name) + "--help");
  }
  if (to.command.empty()) throw std::runtime_error("a subcommand is missing; see tilewise --help");
  return to;
}

}  // namespace tilewise::cli
