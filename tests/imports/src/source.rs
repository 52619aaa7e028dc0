//! What has been read from a crate's files, before any name is resolved.

use std::collections::HashMap;

/// The segments of a path. In a macro's body, `$` stands for any of its variables.
pub type Path = Vec<String>;

/// An index into [`Source::scopes`].
pub type ScopeId = usize;

#[derive(Default)]
pub struct Source {
    pub files: Vec<SourceFile>,
    /// The first is the crate's root.
    pub scopes: Vec<Scope>,
    pub mentions: Vec<Mention>,
    pub macros: Vec<Macro>,
    /// The `impl` blocks that implement no trait.
    pub impls: Vec<Impl>,
}

pub struct SourceFile {
    /// From the crate's source folder.
    pub name: String,
    pub module: Path,
    /// `static` and `unsafe`, if it has them.
    pub keywords: Vec<&'static str>,
}

/// A module or a block.
#[derive(Default)]
pub struct Scope {
    pub file: usize,
    pub parent: Option<ScopeId>,
    pub is_block: bool,
    pub names: HashMap<String, Vec<Binding>>,
    pub globs: Vec<(Path, Visibility)>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Visibility {
    Private,
    Wider,
}

pub enum Binding {
    Module(ScopeId),
    Item(Visibility),
    /// An item that a macro seems to define.
    Generated,
    /// An index into [`Source::macros`].
    Macro(usize),
    Import(Path, Visibility),
}

/// A place where a file names something.
pub struct Mention {
    pub scope: ScopeId,
    pub path: Path,
    pub role: Role,
}

#[derive(Clone, PartialEq)]
pub enum Role {
    /// In an expression, a pattern or a type.
    Code,
    Import,
    ReExport,
    /// A macro that is called, with the words among its arguments.
    Call(Vec<String>),
}

pub struct Macro {
    pub name: String,
    pub scope: ScopeId,
    pub body: Words,
}

/// What a macro's body or arguments seem to name and to define.
#[derive(Default)]
pub struct Words {
    pub paths: Vec<(Path, Role)>,
    /// The words after `struct`, `fn` and the like.
    pub defined: Vec<String>,
    pub keywords: Vec<&'static str>,
}

pub struct Impl {
    pub scope: ScopeId,
    pub of: Path,
    pub members: Vec<String>,
}
