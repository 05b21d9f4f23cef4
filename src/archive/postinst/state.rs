//! The directory and the variables at a point of a script. No condition is worked out, so what a
//! branch, a loop or a function changes is unknown after it.

use super::shell::Variables;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Block {
    Subshell,
    Case,
    Other,
}

/// How things stood when a block, or its latest branch, began.
struct Start {
    block: Block,
    directory: Option<String>,
    assignments: usize,
}

pub(super) struct State {
    pub variables: Variables,
    /// `None` where the script does not show it.
    pub directory: Option<String>,
    previous: Option<String>,
    pushed: Vec<Option<String>>,
    blocks: Vec<Start>,
}

impl State {
    pub fn new() -> Self {
        Self { variables: Variables::new(), directory: None, previous: None, pushed: Vec::new(), blocks: Vec::new() }
    }

    /// Takes a word that stands where a command could, and says whether it is not yet the command.
    pub fn lead(&mut self, word: &str) -> bool {
        let innermost = self.blocks.last().map(|start| start.block);
        match word {
            "(" => self.open(Block::Subshell),
            "case" => {
                self.open(Block::Case);
                return false;
            }
            "if" | "do" | "{" => self.open(Block::Other),
            // In a `case`, a parenthesis ends a pattern.
            ")" | "else" | "elif" if innermost != Some(Block::Subshell) => {
                self.close();
                innermost.into_iter().for_each(|block| self.open(block));
            }
            ")" | "fi" | "done" | "esac" | "}" => self.close(),
            "then" | "while" | "until" | "!" | "command" | "exec" | "eval" | "sudo" | "export" | "local"
            | "readonly" => {}
            _ => return self.variables.assign(word),
        }
        true
    }

    fn open(&mut self, block: Block) {
        self.blocks.push(Start { block, directory: self.directory.clone(), assignments: self.variables.assignments() });
    }

    fn close(&mut self) {
        let Some(start) = self.blocks.pop() else { return };
        if start.block == Block::Subshell {
            self.variables.undo(start.assignments);
            (self.directory, self.previous) = (start.directory, None);
        } else {
            self.variables.doubt(start.assignments);
            self.directory.take_if(|now| Some(&*now) != start.directory.as_ref());
        }
    }

    /// Follows `cd`, `pushd` or `popd`.
    pub fn change_directory(&mut self, command: &str, operand: Option<&str>) {
        let next = match (command, operand) {
            ("popd", _) => self.pushed.pop().flatten(),
            (_, Some("-")) => self.previous.take(),
            (_, operand) => operand.filter(|to| !to.starts_with(['-', '+', '~'])).map(|to| self.path(to)),
        };
        self.previous = std::mem::replace(&mut self.directory, next);
        if command == "pushd" {
            self.pushed.push(self.previous.clone());
        }
    }

    /// `path` as seen from the directory that the script has gone to.
    pub fn path(&self, path: &str) -> String {
        match self.directory.as_ref().filter(|_| !path.starts_with(['/', '$', '`'])) {
            Some(directory) => format!("{}/{}", directory.trim_end_matches('/'), path.trim_start_matches("./")),
            None => path.to_owned(),
        }
    }
}
