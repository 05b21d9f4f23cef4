//! What a DLL's name says of it.

/// Whether a file is named as Windows names its programs and libraries.
pub(super) fn is_pe_name(name: &str) -> bool {
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    ["dll", "exe", "pyd"].iter().any(|it| it.eq_ignore_ascii_case(extension))
}

/// Who puts a DLL on a machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum DllOrigin {
    Windows,
    /// Microsoft's Visual C++ Redistributable, which a fresh Windows lacks.
    Msvc,
    Driver,
    /// Nobody: a program must bring these along.
    Mingw,
}

impl DllOrigin {
    /// `name` is in small letters.
    pub fn of(name: &str) -> Option<Self> {
        // `msvcrt.dll` and `msvcp_win.dll` are Windows' own, and the numbered ones are not.
        const FAMILIES: [(DllOrigin, &str); 4] = [
            (DllOrigin::Windows, "api-ms- ext-ms- ucrtbase d3d msvcrt msvcp_win"),
            (DllOrigin::Msvc, "vcruntime msvcp msvcr concrt vcomp"),
            (DllOrigin::Driver, "amdhip64 nvcuda nvml"),
            (DllOrigin::Mingw, "libatomic- libgcc_s_ libgomp- libssp- libstdc++- libwinpthread-"),
        ];
        let family = FAMILIES.iter().find(|(_, starts)| starts.split(' ').any(|start| name.starts_with(start)));
        family.map(|(origin, _)| *origin).or(is_of_windows(name).then_some(Self::Windows))
    }
}

pub(super) fn is_expected_from_host(name: &str) -> bool {
    DllOrigin::of(name).is_some_and(|origin| origin != DllOrigin::Mingw)
}

fn is_of_windows(name: &str) -> bool {
    const NAMES: &str = "advapi32 bcrypt bcryptprimitives cfgmgr32 comctl32 comdlg32 crypt32 dbghelp dxcore dxgi gdi32 \
        imm32 iphlpapi kernel32 mscoree ncrypt netapi32 ntdll ole32 oleaut32 opengl32 pdh powrprof psapi rpcrt4 secur32 \
        setupapi shell32 shlwapi user32 userenv version winhttp wininet winmm wintrust ws2_32";
    NAMES.split(' ').any(|known| name.strip_suffix(".dll") == Some(known))
}
