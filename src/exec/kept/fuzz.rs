//! The fuzzer's target for what a job leaves of Ninja's and CMake's files; see [`crate::fuzz`].

use super::ninja::{Dependencies, variables};
use super::objects::quoted_names;
use crate::ccache::Timings;

pub fn run(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    let timings = Timings::from_ninja_log(&text);
    assert_eq!(Timings::from_text(&timings.to_string()).divide(3).len(), timings.divide(1).len());
    let found = [
        Dependencies::parse(input).map_or(0, |log| log.objects().count()),
        variables(&text).len(),
        timings.divide(2).len(),
        quoted_names(input).count(),
        crate::cmake::commands(input).map(|command| command.words(input).len()).sum(),
    ];
    found != [0; 5]
}

#[cfg(test)]
pub fn seeds() -> Vec<Vec<u8>> {
    let dependencies = b"# ninjadeps\n\x04\0\0\0\x08\0\0\0a.o\0\xff\xff\xff\xff\x08\0\0\0a.c\0\xfe\xff\xff\xff\
        \x10\0\0\x80\0\0\0\0\x01\0\0\0\0\0\0\0\x01\0\0\0";
    let texts = [
        "rule C\nbuild a$ b.o: C a.c\n  FLAGS = -O2\n",
        "# ninja log v5\n1\t30\t17\ta.o\tff\n",
        "#include \"a.h\"\n",
        "set(A \"b\\\"\" [=[c]=] (d)) #[[ e ]]\n",
    ];
    texts.map(Vec::from).into_iter().chain([dependencies.to_vec()]).collect()
}
