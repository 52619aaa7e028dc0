//! The domain that the command looks at. `--domain` reaches this module as `XSCHED_DOMAIN`.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Once, OnceLock};

use anyhow::{Context, anyhow, bail};
use sched_core::table::{Admin, Domain, TABLE_FILE};

use crate::{output, rules, settings};

pub const VARIABLE: &str = "XSCHED_DOMAIN";
/// Where shared domains are, unless the user says otherwise.
pub const USUAL_PARENT: &str = "/run/xsched";

/// The directory that `--domain` means. A bare name must be one that exists, unless the command `is_for_making` it:
/// a new private folder would part its programs from those that the user means to join.
pub fn meant_by(given: &Path, is_for_making: bool) -> anyhow::Result<PathBuf> {
    let (here, usual) = (std::path::absolute(given)?, Path::new(USUAL_PARENT).join(given));
    if given.file_name() != Some(given.as_os_str()) || here.join(TABLE_FILE).exists() {
        return Ok(here);
    }
    match (usual.exists(), here.exists()) {
        (false, true) => Ok(here),
        (false, false) if !is_for_making => {
            let (given, usual) = (given.display(), usual.display());
            bail!("there is no domain ./{given} or {usual}. To make a private one here, give ./{given}")
        }
        _ => Ok(usual),
    }
}

pub fn current() -> anyhow::Result<Domain> {
    // A view that lasts stays where it is when the rules change or break, as the members do.
    static OF_THE_RULES: OnceLock<Option<PathBuf>> = OnceLock::new();
    let of_the_rules = match OF_THE_RULES.get() {
        Some(known) => known,
        None => rules::current().map(|rules| OF_THE_RULES.get_or_init(|| rules?.domain))?,
    };
    Ok(Domain::new(chosen()?.as_deref().or(of_the_rules.as_deref())))
}

/// The directory that the user has named, if any.
pub fn chosen() -> anyhow::Result<Option<PathBuf>> {
    let value = std::env::var_os(VARIABLE).unwrap_or_default();
    let settings = settings::parse(VARIABLE, &value).map_err(|why| anyhow!("{VARIABLE}={value:?}: {why}"))?;
    Ok(settings.domain)
}

/// The current domain, for a command that shows or steers it. Under `xsched run` the library does the warning.
fn current_with_warning() -> anyhow::Result<Domain> {
    static WARNED: Once = Once::new();
    let domain = current()?;
    if let Some(warning) = domain.sharing_warning() {
        WARNED.call_once(|| output::say(format_args!("warning: {warning}")));
    }
    Ok(domain)
}

/// `None` if no process has been in the domain yet. A process may have the table open only once at a time.
pub fn open() -> anyhow::Result<Option<Admin>> {
    let domain = current_with_warning()?;
    match Admin::open(&domain) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        opened => opened.map(Some).with_context(|| cannot_open(&domain)),
    }
}

/// Makes the domain if it is missing.
pub fn create() -> anyhow::Result<Admin> {
    let domain = current_with_warning()?;
    if domain.directory.starts_with(USUAL_PARENT) && !domain.directory.exists() {
        output::say(format_args!(
            "{} is new, and private; `xsched setup` makes a shared domain",
            domain.directory.display()
        ));
    }
    Admin::create(&domain).with_context(|| cannot_open(&domain))
}

/// Opens a file for the command's output. Cutting a table short would end its members with SIGBUS.
pub fn create_output(path: &Path) -> io::Result<File> {
    if path.canonicalize().is_ok_and(|found| found.ends_with(TABLE_FILE)) {
        return Err(io::Error::other("it is a domain's table"));
    }
    File::create(path)
}

fn cannot_open(domain: &Domain) -> String {
    let whose = match (chosen(), rules::current()) {
        (Ok(None), Ok(Some(rules))) if rules.domain.is_some() => ", which the machine's rules name",
        _ => "",
    };
    format!("cannot open the domain {}{whose}", domain.directory.display())
}

/// For views that last: follows the domain as it appears, is deleted and is made again.
#[derive(Default)]
pub struct Follower(Option<Admin>);

impl Follower {
    /// `None` while there is no domain.
    pub fn admin(&mut self) -> anyhow::Result<Option<&mut Admin>> {
        if !self.0.as_ref().is_some_and(Admin::is_current) {
            self.0 = None;
            self.0 = open()?;
        }
        Ok(self.0.as_mut())
    }
}
