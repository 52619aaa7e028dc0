//! Holds a back end's source to a vendor's header. The C compiler is the judge of the header's types and values.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::{Program, compile_c};

/// What a condition may use, besides the header.
const MACROS: &str = "
#include <stddef.h>
#include <stdio.h>
#define CLASS(T) __builtin_classify_type(*(T *)0)
#define IS(T, U) __builtin_types_compatible_p(T, U)
#define IS_INTEGER(T, BYTES) (CLASS(T) == CLASS(int) && sizeof(T) == BYTES)
#define IS_POINTER(T) (CLASS(T) == CLASS(void *))
";

/// Stands in for the headers that the vendors' own include, and that say nothing of streams.
const OTHERS: [(&str, &str); 6] = [
    ("GL/gl.h", "typedef unsigned GLuint, GLenum;"),
    ("EGL/egl.h", "typedef int EGLint; typedef void *EGLImageKHR, *EGLStreamKHR, *EGLSyncKHR;"),
    ("EGL/eglext.h", ""),
    ("cstddef", ""),
    ("cstdint", ""),
    ("cstring", ""),
];

/// Functions that need no hook, separated by spaces, after the reason. A name stands for its per-thread form too.
pub type PassedOver<'a> = &'a [(&'a str, &'a str)];

/// One row of `hooks!` or `driver!`: `handler(arguments) fn name | twin(parameter: Type, ..) -> Answer;`.
pub struct Row {
    pub arguments: Vec<String>,
    pub names: Vec<String>,
    /// Names and types.
    pub parameters: Vec<(String, String)>,
    pub answer: String,
}

fn list(text: &str, separator: char) -> Vec<String> {
    text.split(separator).map(str::trim).filter(|item| !item.is_empty()).map(String::from).collect()
}

/// `name(a, b) rest` as its three parts.
fn call(text: &str) -> Option<(&str, Vec<String>, &str)> {
    let (name, rest) = text.split_once('(')?;
    let (inside, rest) = rest.rsplit_once(')')?;
    Some((name.trim(), list(inside, ','), rest))
}

/// The rows of the macro `table` in `source`.
pub fn rows(source: &str, table: &str) -> Vec<Row> {
    let code: Vec<_> = source.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    let code = code.join(" ");
    let table = code
        .split_once(&format!("{table}! {{"))
        .and_then(|(_, rest)| rest.split_once('}'))
        .expect("a table")
        .0;
    let row = |text: &str| {
        let (handler, function) = text.split_once("fn ")?;
        let (names, parameters, answer) = call(function)?;
        let parameter = |text: &String| text.split_once(": ").map(|(name, kind)| (name.into(), kind.into()));
        Some(Row {
            arguments: handler.split(" changing ").next().and_then(call).map_or(vec![], |handler| handler.1),
            names: list(names, '|'),
            parameters: parameters.iter().map(parameter).collect::<Option<_>>()?,
            answer: answer.split_once("->").map_or("Status", |(_, answer)| answer.trim()).into(),
        })
    };
    // The semicolon of an array's type ends no row.
    let table = table.replace("[u8; ", "[u8 ");
    let texts = list(&table, ';').into_iter().filter(|text| !text.starts_with("guarded by "));
    texts.map(|text| row(&text).unwrap_or_else(|| panic!("{text:?} is no row"))).collect()
}

/// The C types of a function.
#[derive(Clone, Debug)]
pub struct Prototype {
    pub answer: String,
    pub parameters: Vec<String>,
}

impl Prototype {
    fn parse(statement: &str) -> Option<(String, Self)> {
        let (head, parameters, _) = call(statement)?;
        let (answer, name) = head.split_at(head.trim_end_matches(is_of_name).len());
        let without_name = |parameter: &String| {
            let parameter = parameter.split('=').next().unwrap_or_default().trim();
            let (parameter, array) =
                parameter.strip_suffix("[]").map_or((parameter, ""), |rest| (rest, " *"));
            format!("{}{array}", parameter.trim_end_matches(is_of_name).trim())
        };
        let parameters = parameters.iter().filter(|text| *text != "void").map(without_name).collect();
        let answer = answer.trim().trim_start_matches("extern \"C\"").trim();
        (!name.is_empty() && !answer.contains("typedef"))
            .then(|| (name.into(), Self { answer: answer.into(), parameters }))
    }
}

fn is_of_name(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

/// A function's name without the ending of its per-thread form.
fn plain(name: &str) -> &str {
    ["_ptsz", "_ptds", "_spt"].iter().find_map(|suffix| name.strip_suffix(suffix)).unwrap_or(name)
}

pub struct Header {
    prelude: String,
    include: String,
    scratch: TempDir,
    pub prototypes: BTreeMap<String, Prototype>,
}

impl Header {
    /// `prelude` is C that includes the header from the folder `include`.
    pub fn read(prelude: &str, include: &str) -> Self {
        let scratch = TempDir::new().expect("a temporary folder");
        for (name, text) in OTHERS {
            let path = scratch.path().join(name);
            fs::create_dir_all(path.parent().expect("a folder")).expect("the scratch folder is writable");
            fs::write(path, text).expect("the scratch folder is writable");
        }
        let mut header =
            Self { prelude: prelude.into(), include: include.into(), scratch, prototypes: BTreeMap::new() };
        header.add_prototypes("");
        header
    }

    /// NVIDIA's, with every version and form of a function under its exported name; `None` if it is not there.
    pub fn of_cuda() -> Option<Self> {
        const PRELUDE: &str = "#define __CUDA_API_VERSION_INTERNAL\n#include <cuda.h>\n#include <cudaEGL.h>\n#include <cudaGL.h>\n";
        let mut header = Self::read(PRELUDE, &std::env::var("XSCHED_TEST_CUDA_INCLUDE").ok()?);
        header.add_prototypes("#include <cudaVDPAU.h>\n");
        Some(header)
    }

    /// Each function that has a per-thread form, or a parameter of one of `types`, is either among `hooks` or
    /// passed over. Each that is passed over is such a function.
    #[track_caller]
    pub fn assert_streams_are_hooked(&self, types: &[&str], hooks: &[Row], passed_over: PassedOver) {
        let takes_stream = |name: &str, prototype: &Prototype| {
            let mut words = prototype.parameters.iter().flat_map(|text| text.split(|it| !is_of_name(it)));
            plain(name) != name || words.any(|word| types.contains(&word))
        };
        self.assert_hooked(("take a stream", 60), takes_stream, hooks, passed_over);
    }

    /// The same for each function whose name says that it may allocate or free memory, or tell how much there is.
    #[track_caller]
    pub fn assert_memory_is_hooked(&self, hooks: &[Row], passed_over: PassedOver) {
        const PARTS: &str =
            "Malloc Alloc Free ArrayCreate Array3DCreate ArrayDestroy MemCreate MemRelease MemMap MemUnmap
            MapMem UnmapMem PoolCreate PoolDestroy Trim GraphAddNode MemImport PoolImport ImportExternalMemory
            IpcOpenMem mdlLoad MemGetInfo GetMemInfo MemUsage TotalMem DeviceProperties DeviceGetProperties";
        let is_for_memory =
            |name: &str, _: &Prototype| PARTS.split_whitespace().any(|part| name.contains(part));
        self.assert_hooked(("are for memory", 15), is_for_memory, hooks, passed_over);
    }

    /// `what` is said of the chosen functions, of which more than `least` have hooks.
    #[track_caller]
    pub fn assert_hooked(
        &self,
        (what, least): (&str, usize),
        is_chosen: impl Fn(&str, &Prototype) -> bool,
        hooks: &[Row],
        passed_over: PassedOver,
    ) {
        let is_hooked = |name: &&String| hooks.iter().any(|row| row.names.contains(name));
        let chosen = self.prototypes.iter().filter(|(name, prototype)| is_chosen(name, prototype));
        let (hooked, others): (Vec<_>, Vec<_>) = chosen.map(|(name, _)| name).partition(is_hooked);
        assert!(hooked.len() > least, "the header was not understood: {hooked:?}");
        let others: BTreeSet<_> = others.into_iter().map(|name| plain(name)).collect();
        let listed: BTreeSet<_> =
            passed_over.iter().flat_map(|(_, names)| names.split_whitespace()).collect();
        let (new, stale): (Vec<_>, Vec<_>) =
            (others.difference(&listed).collect(), listed.difference(&others).collect());
        assert!(new.is_empty(), "these {what}; hook them, or pass them over with a reason: {new:?}");
        assert!(
            stale.is_empty(),
            "these are passed over, but are hooked or not among those that {what}: {stale:?}"
        );
    }

    /// Learns the functions in `more`, which follows the prelude and need not be valid C.
    pub fn add_prototypes(&mut self, more: &str) {
        let source = self.scratch.path().join("header.c");
        fs::write(&source, format!("{}{more}", self.prelude)).expect("the scratch folder is writable");
        let text = Program::new("cc")
            .args(["-E", "-P", "-D__attribute__(x)=", "-I", &self.include, "-I"])
            .arg(self.scratch.path())
            .arg(source)
            .run();
        let lines: Vec<_> =
            text.assert_success().stdout.lines().filter(|line| !line.starts_with('#')).collect();
        self.prototypes.extend(lines.join(" ").split([';', '{', '}']).filter_map(Prototype::parse));
    }

    /// The function that is exported as `symbol`, which may be a C++ name.
    #[track_caller]
    pub fn prototype(&self, symbol: &str) -> &Prototype {
        let unmangled = || {
            let (length, rest) = symbol.strip_prefix("_Z")?.split_at(2);
            rest.get(..length.parse().ok()?)
        };
        self.prototypes
            .get(unmangled().unwrap_or(symbol))
            .unwrap_or_else(|| panic!("the header has no {symbol}"))
    }

    /// As [`compile_c`], with the header and the macros for conditions before `source`.
    pub fn compile(&self, dir: &Path, name: &str, source: &str, flags: &[&str]) -> PathBuf {
        let others = self.scratch.path().to_str().expect("a path in UTF-8");
        let flags = [&["-isystem", &self.include, "-isystem", others], flags].concat();
        compile_c(dir, name, &format!("{}{MACROS}{source}", self.prelude), &flags)
    }

    /// Each claim is a description and a C condition, which must be true.
    #[track_caller]
    pub fn assert_all(&self, claims: impl IntoIterator<Item = (String, String)>) {
        let checks: String =
            claims.into_iter().map(|(what, claim)| format!("if (!({claim})) puts({what:?});\n")).collect();
        assert!(!checks.is_empty(), "there is nothing to check");
        let program =
            self.compile(self.scratch.path(), "claims", &format!("int main(void) {{\n{checks}}}"), &[]);
        let failures = Program::new(program).run().assert_success().stdout.clone();
        assert!(failures.is_empty(), "the header disagrees:\n{failures}");
    }

    /// Each function of `rows` has the header's signature. `types` has the back end's own Rust types, each with
    /// what must be true of the C type `T`.
    #[track_caller]
    pub fn assert_signatures(&self, rows: &[Row], types: &[(&str, &str)]) {
        let condition = |rust_type: &str| {
            let own = |wanted: &str| types.iter().find(|(name, _)| *name == wanted).map(|known| known.1);
            own(rust_type).unwrap_or_else(|| match rust_type {
                "u8" => "IS_INTEGER(T, 1)",
                "u16" => "IS_INTEGER(T, 2)",
                "u32" | "i32" | "Status" => "IS_INTEGER(T, 4)",
                "u64" | "i64" | "usize" => "IS_INTEGER(T, 8)",
                "*mut u32" | "*mut i32" | "*mut f32" | "*mut Device" => "sizeof(**(T *)0) == 4",
                "*mut u64" | "*mut usize" | "*mut Handle" | "*mut Stream" => "sizeof(**(T *)0) == 8",
                pointer if pointer == "Handle" || pointer.starts_with('*') => {
                    own("Handle").unwrap_or("IS_POINTER(T)")
                }
                _ => panic!("this test does not know the type {rust_type}"),
            })
        };
        let mut claims = vec![];
        for (row, name) in rows.iter().flat_map(|row| row.names.iter().map(move |name| (row, name))) {
            let Prototype { answer, parameters } = self.prototype(name);
            assert_eq!(parameters.len(), row.parameters.len(), "the parameters of {name}: {parameters:?}");
            let result = ("its answer".into(), row.answer.clone());
            for (c_type, (part, rust_type)) in
                parameters.iter().zip(&row.parameters).chain([(answer, &result)])
            {
                let claim = format!("({{ typedef typeof({c_type}) T; {}; }})", condition(rust_type));
                claims.push((format!("{name}: {part}: {rust_type} is {c_type}"), claim));
            }
        }
        self.assert_all(claims);
    }

    /// Each constant in `source` that is written as a number has the value of a name in the header: the one that
    /// `names` gives for it, or else the one in backquotes with which its doc comment begins.
    #[track_caller]
    pub fn assert_constants(&self, source: &str, names: &[(&str, &str)]) {
        let lines: Vec<_> = source.lines().map(str::trim).collect();
        let claim = |pair: &[&str]| {
            let (name, rest) = pair[1].trim_start_matches("pub ").strip_prefix("const ")?.split_once(':')?;
            let value =
                rest.split_once('=')?.1.trim().trim_start_matches("Self(").trim_end_matches([')', ';']);
            value.starts_with(|first: char| first.is_ascii_digit()).then(|| {
                let documented = || pair[0].strip_prefix("/// `")?.split('`').next();
                let theirs =
                    names.iter().find(|known| known.0 == name).map(|known| known.1).or_else(documented);
                let theirs = theirs.unwrap_or_else(|| panic!("{name} does not say what the header calls it"));
                (
                    format!("{name} is not {theirs}"),
                    format!("(size_t)({theirs}) == {}", value.replace('_', "")),
                )
            })
        };
        self.assert_all(lines.windows(2).filter_map(claim));
    }
}
