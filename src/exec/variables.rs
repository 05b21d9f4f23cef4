//! The variables and the toolchain file that point a job at its prefix.

use super::setup::JobSetup;
use super::{ExecError, cross, debug_sources, flags, pinned, quote};
use crate::action::Declaration;
use crate::assembly::{Exports, HEADER_VARIABLES, LinkFlags, Location, search_paths, toolchain_file};
use crate::platform::with_own_separators;
use crate::recipe::ProfileFlags;

/// What every `configure` of autoconf's reads first.
const SITE_FILE: &str = "config.site";
/// Those that it would have read without forge's.
const NEEDS_SITE_FILES: &str = r#"for forge_site in "$prefix/share/config.site" "$prefix/etc/config.site"; do
  if test -r "$forge_site"; then . "$forge_site"; fi
done
"#;
const DIRECTORIES: [&str; 6] = ["SRC", "BUILD", "TOOLS", "PREFIX", "HOME", "TMPDIR"];
const PRIVATE_DIRECTORIES: [&str; 5] = ["TEMP", "TMP", "USERPROFILE", "APPDATA", "LOCALAPPDATA"];

/// What a job does with its prefix.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Install,
    Read,
}

impl JobSetup {
    /// Points CMake, pkg-config, the compiler and the linker at `self.prefix`, and completes the
    /// environment. The recipe's and the user's variables beat all others, but lose no [flag](flags) that must stay.
    pub fn point_at_prefix(
        &mut self,
        exports: Exports,
        declared: &Declaration,
        access: Access,
    ) -> Result<(), ExecError> {
        let (platform, is_cross) = (declared.platform, declared.platform != declared.build_platform);
        if is_cross {
            cross::forget_this_machine(self);
        }
        self.demote_base_headers();
        let mut exports = exports.over_tools(self.tools.clone()).map(|value| self.localize(value));
        if is_cross {
            exports.forget_compiler();
        }
        if access == Access::Read && self.tools.compiler.is_some() && !is_cross {
            // The prefix may have been built without it, and then lacks its runtime.
            exports.libraries.extend(self.tools.libraries.iter().cloned());
        }
        self.compiler = exports.compiler.clone();
        if let Some(profile) = &declared.profile {
            self.add_profile(&mut exports, profile, declared);
        }
        let location =
            if access == Access::Install { Location::Building(&self.prefix) } else { Location::Using(&self.prefix) };
        fs_err::write(self.directory.join("toolchain.cmake"), toolchain_file(&exports, platform, location))?;
        if self.is_pinned {
            pinned::restrict_cmake(self, declared)?;
        }

        let (link, of_profile) = (LinkFlags::of(&exports, platform), std::mem::take(&mut exports.added_flags));
        let own_link_flags = link.variables.iter().find(|(name, _)| *name == "LDFLAGS").map(|(_, it)| it.clone());
        let for_cross = if is_cross { cross::for_autoconf(platform) } else { String::new() };
        fs_err::write(
            self.directory.join(SITE_FILE),
            format!("{NEEDS_SITE_FILES}LIBS=\"$LIBS \"{}\n{for_cross}", quote(&link.last)),
        )?;
        for (name, paths) in search_paths(&exports) {
            exports.prepend.entry(name.to_owned()).or_default().extend(paths);
        }
        let mut variables = exports.variables(|name| self.env.get(name).cloned())?;
        let own = [
            ("PREFIX", self.prefix.clone()),
            ("CMAKE_TOOLCHAIN_FILE", format!("{}/toolchain.cmake", self.inside)),
            // With fixed mtimes, CMake would call a differing file up to date.
            ("CMAKE_INSTALL_ALWAYS", "1".to_owned()),
            ("CMAKE_BUILD_PARALLEL_LEVEL", self.env["JOBS"].clone()),
        ];
        // autoconf takes it for a list of files, with spaces between them.
        let site = (!self.inside.contains(' ')).then(|| ("CONFIG_SITE", format!("{}/{SITE_FILE}", self.inside)));
        let site = site.filter(|(name, _)| !self.env.contains_key(*name));
        let packages = exports.compiler.as_ref().map(|it| ("PKG_CONFIG_LIBDIR", it.pkg_config_directory()));
        for (name, value) in own.into_iter().chain(link.variables).chain(site).chain(packages) {
            variables.entry(name.to_owned()).or_insert(value);
        }
        self.env.extend(variables);
        if cfg!(windows) {
            self.adapt_to_windows();
        }
        let options = declared.options.iter().map(|(name, value)| (name.to_ascii_uppercase(), value));
        let given = declared.env.iter().map(|(name, value)| (name.clone(), value));
        let last_word: Vec<_> = options.chain(given).map(|(name, value)| (name, self.localize(value))).collect();
        self.env.extend(last_word);
        // No template has rendered these, so `/forge/src` in one is part of a path of the user's.
        self.env.extend(declared.passed.clone());
        if is_cross {
            cross::set_up(self, &exports, declared)?;
        }
        flags::keep(self, &exports, declared, of_profile, own_link_flags);
        Ok(())
    }

    fn add_profile(&mut self, exports: &mut Exports, profile: &ProfileFlags, declared: &Declaration) {
        let mut profile = profile.clone();
        let is_gnu = exports.has_gnu_compilers(declared.platform);
        for flag in debug_sources::flags(self, declared).into_iter().filter(|_| is_gnu) {
            // Unlike CUDAFLAGS, this never reaches clang.
            *self.env.entry("NVCC_APPEND_FLAGS".to_owned()).or_default() += &format!(" -Xcompiler={flag}");
            profile.hipflags.push(flag.clone());
            profile.cflags.push(flag);
        }
        exports.add_profile(profile, declared.platform);
    }

    /// What an image has in `CPATH` would come before the prefix.
    fn demote_base_headers(&mut self) {
        let Some(directories) = self.env.remove("CPATH").filter(|it| !it.is_empty()) else {
            return;
        };
        for name in HEADER_VARIABLES {
            let paths = [directories.clone()].into_iter().chain(self.env.remove(name));
            self.env.insert(name.to_owned(), paths.collect::<Vec<_>>().join(":"));
        }
    }

    /// Paths are written with slashes, which is what templates and CMake get. cmd's own commands
    /// take a slash for an option, so the variables that scripts use have backslashes.
    fn adapt_to_windows(&mut self) {
        for name in DIRECTORIES {
            self.env.entry(name.to_owned()).and_modify(|path| *path = with_own_separators(path));
        }
        let temporary = with_own_separators(&format!("{}/tmp", self.inside));
        self.env.extend(PRIVATE_DIRECTORIES.map(|name| (name.to_owned(), temporary.clone())));
        // MSVC's server for debug files is otherwise shared, and ends with the job that started it.
        let endpoint = blake3::hash(self.inside.as_bytes()).to_hex()[..16].to_owned();
        self.env.insert("_MSPDBSRV_ENDPOINT_".to_owned(), endpoint);
    }
}
