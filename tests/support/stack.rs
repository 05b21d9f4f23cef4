//! The real fmt and spdlog, from Debian's source packages, and a program that uses both.

use std::path::{Path, PathBuf};

use super::material::{bash, material};

/// A directory with upstream's trees as `fmt` and `spdlog`. Copy one before you change it.
pub fn sources() -> PathBuf {
    let fetch = r#"
        mkdir -p apt/lists/partial fmt spdlog; cd apt
        mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
        echo "deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" >list
        apt=(apt-get -qq -o Dir::Etc::sourcelist="$PWD/list" -o Dir::Etc::sourceparts=-
            -o Dir::State::lists="$PWD/lists" -o Dir::Cache="$PWD")
        "${apt[@]}" update; "${apt[@]}" source --download-only fmtlib spdlog
        tar -xf fmtlib_*.orig.tar.* --strip-components=1 -C ../fmt
        tar -xf spdlog_*.orig.tar.* --strip-components=1 -C ../spdlog
        cd ..; rm -r apt
        for name in fmt spdlog; do tar -czf $name.tar.gz $name; done"#;
    material("fmt-and-spdlog", |directory| drop(bash(directory, fetch)))
}

/// What [`PROGRAM`] prints.
pub const GREETING: &str = "the answer is 42";

pub const PROGRAM: &str = r#"#include <spdlog/spdlog.h>

int main() {
    spdlog::set_pattern("%v");
    spdlog::info("the answer is {}", 42);
}
"#;

pub const CMAKE_LISTS: &str = "cmake_minimum_required(VERSION 3.21)
project(app CXX)
find_package(spdlog REQUIRED)
add_executable(app app.cpp)
target_link_libraries(app PRIVATE spdlog::spdlog)
install(TARGETS app)
";

/// Writes the recipes `fmt`, `spdlog` and `app` into a project, and the program's source into its `app`.
pub fn write(project: &Path) {
    let library = |name: &str, needs: &str, settings: &str| {
        let archive = sources().join(format!("{name}.tar.gz"));
        format!(
            "license = \"MIT\"\nneeds = [{needs}]\n\n[[source]]\nurl = \"file://{}\"\nsubdir = \"{name}\"\n\n\
             [build.cmake]\ndefines = {{ BUILD_SHARED_LIBS = true, {settings} }}\n",
            archive.display()
        )
    };
    let app = "needs = [\"spdlog\"]\n\n[[source]]\npath = \"../app\"\n\n[build.cmake]\n";
    for (path, text) in [
        ("recipes/fmt.toml", library("fmt", "", "FMT_TEST = false, FMT_DOC = false").as_str()),
        (
            "recipes/spdlog.toml",
            &library("spdlog", "\"fmt\"", "SPDLOG_FMT_EXTERNAL = true, SPDLOG_BUILD_EXAMPLE = false"),
        ),
        ("recipes/app.toml", app),
        ("app/CMakeLists.txt", CMAKE_LISTS),
        ("app/app.cpp", PROGRAM),
    ] {
        let path = project.join(path);
        fs_err::create_dir_all(path.parent().unwrap()).unwrap();
        fs_err::write(path, text).unwrap();
    }
}
