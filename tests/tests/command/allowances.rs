//! Giving a job a memory limit and a reserve, with `run`, `set` and the rules, on the stand-ins' devices of 16 GiB.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use sched_core::model::{Allowance, DeviceId, Size};
use sched_core::table::{self, Admin, Reserved};
use standin_device::identity;
use xsched_tests::{
    Api, Child, Domain, Program, artifact, compile_c, install_nvml, is_root, library, skip, wait_until,
};

use crate::ask::{ask, refused};
use crate::client::Client;
use crate::rig::{Rig, client_path};
use crate::xsched;

const GIB: u64 = 1 << 30;

fn reserves(domain: &Domain) -> Vec<Reserved> {
    Admin::open(&table::Domain::new(Some(&domain.path()))).map(|admin| admin.reserves()).unwrap_or_default()
}

fn gpus(numbers: &[usize]) -> Option<Vec<DeviceId>> {
    Some(numbers.iter().map(|number| DeviceId::of(&identity::uuid(*number))).collect())
}

/// The command under the preload, with the stand-ins for CUDA and NVML. `xsched` among `words` is the command again.
fn command(rig: &Rig, words: &str) -> Program {
    install_nvml(rig.domain.scratch());
    let path = artifact("xsched", "xsched");
    let words = words.split(' ').map(|word| if word == "xsched" { path.clone() } else { word.into() });
    rig.program(&path).args(words)
}

/// Starts `cat` under `run`, and returns once that has become it.
#[track_caller]
fn start(run: Program) -> Child {
    let mut job = run.arg("cat").spawn();
    assert_eq!(job.ask("started"), "started");
    job
}

/// What the command says on stderr. It must succeed.
#[track_caller]
fn said(command: Program) -> String {
    command.run().assert_success().stderr.clone()
}

#[track_caller]
fn assert_says(text: &str, wanted: &[&str]) {
    assert!(
        text.lines().count() == 1 && wanted.iter().all(|words| text.contains(words)),
        "{wanted:?} in {text:?}"
    );
}

/// Starts a client that has a context on the first device that it sees.
#[track_caller]
fn with_context<'a>(rig: &'a Rig, program: &Program) -> Client<'a> {
    let mut client = rig.spawn(program);
    assert_eq!(client.child.ask("call dlsym cuInit 0"), "0");
    let answer = client.child.ask("call dlsym cuDevicePrimaryCtxRetain [0] 0");
    let context = answer.strip_prefix("0 ").expect("there is room for a context");
    assert_eq!(client.child.ask(&format!("call dlsym cuCtxSetCurrent {context}")), "0");
    client
}

#[track_caller]
fn gets(client: &mut Client, bytes: u64) -> bool {
    client.child.ask(&format!("call dlsym cuMemAlloc_v2 [0] {bytes}")).starts_with("0 ")
}

/// The job's key and its reserve, as the program of `run` finds them.
#[track_caller]
fn job_and_reserve(run: Program) -> (String, String) {
    let outcome = run.args(["sh", "-c", "echo ${XSCHED_JOB-} ${XSCHED_RESERVE-unset}"]).run();
    let line = outcome.assert_success().stdout.trim();
    let (job, reserve) = line.rsplit_once(' ').unwrap_or(("", line));
    (job.into(), reserve.into())
}

#[test]
fn a_bad_size_is_refused_by_name_before_anything_starts() {
    let domain = Domain::new();
    library();
    for (flags, why) in [
        ("--memory 4096", "'4096' for '--memory <SIZE>': give a size with its unit"),
        ("--reserve 8", "'8' for '--reserve <SIZE>': give a size with its unit"),
        ("--memory 0", "'0' for '--memory <SIZE>'"),
        ("--reserve -1g", "'-1g' for '--reserve <SIZE>'"),
        ("--memory=", "'' for '--memory <SIZE>'"),
    ] {
        refused(&domain, &format!("run {flags} echo started"), 125, why);
        refused(&domain, &format!("set job {flags}"), 2, why);
    }
    let why = "the reserve of 4 GiB is over the memory limit of 3.72 GiB";
    refused(&domain, "run --memory 4GB --reserve 4Gi echo started", 125, why);
    refused(&domain, "set job --memory 4GB --reserve 4Gi", 1, why);
    for (variable, value, why) in
        [("XSCHED_RESERVE", "4g", why), ("XSCHED_RESERVE", "4", "XSCHED_RESERVE=\"4\"")]
    {
        let outcome = xsched(&domain).env(variable, value).args(["run", "--memory", "4GB", "echo"]).run();
        assert!(outcome.status.code() == Some(125) && outcome.stderr.contains(why), "{outcome}");
    }
}

#[test]
fn the_manual_page_and_the_completions_have_the_flags() {
    let domain = Domain::new();
    for words in ["man", "completions bash", "completions zsh", "run --help", "set --help"] {
        let text = ask(&domain, words).replace("\\-", "-");
        assert!(text.contains("--memory") && text.contains("--reserve"), "{words}");
    }
}

#[test]
fn a_reserve_holds_from_the_start_on_the_devices_that_the_program_sees() {
    not_on_gpu!();
    let rig = Rig::new(3);
    let job = start(command(&rig, "run").env("XSCHED_RESERVE", "75%").env("CUDA_VISIBLE_DEVICES", "1"));
    let on = |gpu: &str| with_context(&rig, &rig.client(0).env("CUDA_VISIBLE_DEVICES", gpu));
    let (mut beside, mut apart) = (on("1"), on("0"));
    assert_eq!([gets(&mut beside, 5 * GIB), gets(&mut apart, 5 * GIB)], [false, true]);
    assert_eq!(job.finish().assert_success().stderr, "");
    assert!(gets(&mut beside, 5 * GIB));

    let _job = start(command(&rig, "run --reserve 1g"));
    let all = Vec::from_iter(0..standin_device::machine::GPUS);
    assert_eq!(reserves(&rig.domain)[0].devices, gpus(&all));
}

#[test]
fn the_command_and_the_library_know_a_device_by_the_same_id() {
    not_on_gpu!();
    for (api, flaws, flaw, variable) in [
        (Api::Cuda, "STANDIN_CUDA_MIG", "", "CUDA_VISIBLE_DEVICES"),
        (Api::Cuda, "STANDIN_CUDA_MIG", "1", "CUDA_VISIBLE_DEVICES"),
        (Api::Hip, "STANDIN_HIP_FLAWS", "", "HIP_VISIBLE_DEVICES"),
        (Api::Hip, "STANDIN_HIP_FLAWS", "text-uuid", "HIP_VISIBLE_DEVICES"),
        (Api::Ascend, "STANDIN_ASCEND_FLAWS", "", "ASCEND_RT_VISIBLE_DEVICES"),
        (Api::Ascend, "STANDIN_ASCEND_FLAWS", "no-uuid", "ASCEND_RT_VISIBLE_DEVICES"),
        (Api::LevelZero, "STANDIN_ZE_FLAWS", "", "ZE_AFFINITY_MASK"),
        (Api::LevelZero, "STANDIN_ZE_FLAWS", "no-uuid", "ZE_AFFINITY_MASK"),
    ] {
        let rig = xsched_tests::Rig::new(api, 2);
        let placed = |program: Program| program.env(flaws, flaw).env(variable, "1");
        let _job = start(placed(rig.adopt(api, xsched(&rig.domain).args(["run", "--reserve", "1m"]))));
        let [peer] = rig.join([placed(rig.program(0))]);
        let by_library = Some(vec![DeviceId(peer.unit().device)]);
        assert_eq!(reserves(&rig.domain)[0].devices, by_library, "{} with {flaw:?}", api.name());
    }
}

#[test]
fn with_no_visible_device_nothing_is_reserved() {
    not_on_gpu!();
    let rig = Rig::new(3);
    let job = start(command(&rig, "run --reserve 15g").env("CUDA_VISIBLE_DEVICES", ""));
    assert!(reserves(&rig.domain).is_empty());
    assert_says(&job.finish().stderr, &["can see no device, so nothing is reserved"]);

    // As for a launcher that has reserved on all, and then finds that its container has none.
    let _job = start(command(&rig, "run --reserve 15g"));
    let id = reserves(&rig.domain)[0].job.id;
    Admin::open(&table::Domain::new(Some(&rig.domain.path()))).unwrap().set_visible(id, Some(&[]));
    assert!(reserves(&rig.domain).is_empty() && gets(&mut with_context(&rig, &rig.client(0)), 15 * GIB));
}

#[test]
fn a_reserve_holds_on_all_devices_while_the_driver_is_asked_and_if_it_crashes() {
    let domain = Domain::new();
    let (folder, gate) = (domain.scratch(), domain.scratch().join("gate"));
    let source = format!(
        "#include <unistd.h>\nint cuInit(int flags) {{ while (access({gate:?}, F_OK)) usleep(1000); _exit(flags + 3); }}"
    );
    compile_c(folder, "libcuda.so.1", &source, &[]);
    library();
    let run = xsched(&domain).env("LD_LIBRARY_PATH", folder).without_env("CUDA_VISIBLE_DEVICES");
    let mut job = run.args(["run", "--reserve", "1g", "cat"]).spawn();
    wait_until("there is a reserve", || reserves(&domain).len() == 1);
    fs::write(gate, "").unwrap();
    assert_eq!((job.ask("started"), &reserves(&domain)[0].devices), ("started".into(), &None));
    assert_says(&job.finish().stderr, &["cannot ask CUDA: the probe crashed", "holds on all devices"]);
}

#[test]
fn a_reserve_that_cannot_be_made_is_told() {
    let domain = Domain::new();
    library();
    let run = || xsched(&domain).args(["run", "--reserve", "1g", "true"]);
    assert_says(&said(run().env("XSCHED_SCHEDULER", "LCL")), &["a reserve has no effect"]);
    fs::create_dir_all(domain.table()).unwrap();
    assert_says(&said(run()), &["nothing is reserved: cannot open the domain"]);
}

#[test]
fn run_and_set_say_who_has_the_memory_that_a_reserve_lacks() {
    not_on_gpu!();
    let rig = Rig::new(3);
    let mut member = with_context(&rig, &rig.client(0).env("XSCHED_NAME", "train"));
    let mut outsider = with_context(&rig, &rig.client(0).env("XSCHED_DISABLE", "1"));
    assert!(gets(&mut member, 8 * GIB) && gets(&mut outsider, 4 * GIB));
    let holders = ["train (j", ") holds 8 GiB", "outsiders and the driver hold 4 GiB", "Of 16 GiB"];

    // The limit in its environment must not shrink what the command sees.
    let run = command(&rig, "run --name serve --reserve 6g").env("XSCHED_MEMORY", "7g");
    let mut server = with_context(&rig, &run.arg(client_path()));
    assert!(gets(&mut server, GIB));
    assert_eq!(said(command(&rig, "set serve --reserve 2g")), "");
    let answer = said(command(&rig, "set serve --reserve 5g").env("CUDA_VISIBLE_DEVICES", "1"));
    assert_says(
        &answer,
        &[&holders[..], &["the reserve of 5 GiB on Stand-in GPU lacks 1.01 GiB now"]].concat(),
    );
    let told = server.child.finish().assert_success().stderr.clone();
    assert_says(
        &told,
        &[&holders[..], &["xsched: warning: the reserve of 6 GiB", "lacks 2.01 GiB"]].concat(),
    );
}

#[test]
fn set_changes_a_limit_and_takes_nothing_away() {
    not_on_gpu!();
    let rig = Rig::new(3);
    let mut client = with_context(&rig, &command(&rig, "run --name train --memory 4g").arg(client_path()));
    assert_eq!([gets(&mut client, 3 * GIB), gets(&mut client, 2 * GIB)], [true, false]);
    let set = |words: &str| said(command(&rig, &format!("set {words}")));
    assert_says(
        &set("train --memory 12.5%"),
        &["holds 3 GiB", "its limit of 2 GiB", "Nothing is taken away"],
    );
    assert!(!gets(&mut client, 1 << 21));
    assert_says(&set("train --reserve 3g"), &["3 GiB has no effect beyond the job's memory limit of 2 GiB"]);
    assert_eq!(set(&format!("{} --memory none --reserve none", client.pid)), "");
    assert!(gets(&mut client, 8 * GIB));
}

#[test]
fn in_a_slurm_job_or_a_pod_other_sizes_make_a_job_of_its_own() {
    not_on_gpu!();
    for (variable, value) in [("SLURM_JOB_ID", "42"), ("KUBERNETES_SERVICE_HOST", "cluster")] {
        let rig = Rig::new(3);
        let run = |words: &str| command(&rig, words).env(variable, value);
        let is_apart = |run| !job_and_reserve(run).0.is_empty();
        assert!(is_apart(run("run --memory 4g")) && is_apart(run("run --reserve 1g")));
        let key = |words| job_and_reserve(run(words)).0;
        assert_eq!(
            key("run --cap 20 --memory 4g"),
            key("run --cap 20 --memory 4g"),
            "tasks alike are one job"
        );
        assert_ne!(key("run --cap 20 --memory 4g"), key("run --cap 20 --memory 5g"));
        assert!(is_apart(run("run --memory 2g").env("XSCHED_MEMORY", "4g")));
        assert!(!is_apart(run("run --memory 4096Mi").env("XSCHED_MEMORY", "4g")));

        let on = |gpu: &str| start(run("run").env("XSCHED_RESERVE", "3g").env("CUDA_VISIBLE_DEVICES", gpu));
        let _steps = [on("0"), on("1"), on("")];
        let [reserved] = reserves(&rig.domain).try_into().expect("they have one reserve");
        assert_eq!(reserved.devices, gpus(&[0, 1]));
        let (key, reserve) = job_and_reserve(run("run --memory 2g").env("XSCHED_RESERVE", "3g"));
        assert!(key.starts_with("run:") && reserve == "unset", "{key} has {reserve}");
    }
}

#[test]
fn a_run_inside_a_job_with_a_reserve_does_not_make_that_again() {
    not_on_gpu!();
    let rig = Rig::new(3);
    let nested = |inner: &str| command(&rig, &format!("run --name outer --reserve 10g {inner}"));
    let mut inside = with_context(&rig, &nested("xsched run -p 10").arg(client_path()));
    let [reserved] = reserves(&rig.domain).try_into().expect("there is one reserve");
    assert!(gets(&mut inside, 9 * GIB) && rig.domain.members()[0].job == reserved.job.id);
    assert_eq!(inside.child.finish().assert_success().stderr, "");

    for (inner, sizes, told) in [
        ("xsched run --memory 2g", &[10][..], true),
        ("xsched run --cap 50", &[10], true),
        ("xsched run --reserve 1g", &[1, 10], false),
        ("env XSCHED_RESERVE=2g xsched run", &[2, 10], false),
    ] {
        let job = start(nested(inner));
        let mut found: Vec<_> =
            reserves(&rig.domain).iter().map(|it| it.allowance.reserve(16 * GIB) / GIB).collect();
        found.sort_unstable();
        let stderr = job.finish().stderr;
        assert_eq!(
            (&found[..], stderr.contains("stays with the job around it")),
            (sizes, told),
            "{inner}: {stderr}"
        );
    }
    assert_eq!(job_and_reserve(nested("xsched run --cap 50")).1, "unset");
}

#[test]
fn the_rules_give_a_default_and_ceilings_and_an_edit_reaches_a_running_job() {
    not_on_gpu!();
    let rig = Rig::new(3);
    let file = rig.domain.scratch().join("rules.toml");
    fs::write(&file, "[defaults]\nmemory = '25%'\nmax_memory = '6g'\nmax_reserve = '1g'").unwrap();
    let run = |flags: &str| command(&rig, &format!("run {flags}")).env("XSCHED_CONFIG", &file);
    let mut usual = with_context(&rig, &run("--name usual").arg(client_path()));
    assert_eq!([gets(&mut usual, 4 * GIB), gets(&mut usual, 3 * GIB)], [false, true]);
    let mut greedy = with_context(&rig, &run("--memory 50%").arg(client_path()));
    assert_eq!([gets(&mut greedy, 6 * GIB), gets(&mut greedy, 5 * GIB)], [false, true]);
    greedy.child.wait_told("memory 50% is over the max_memory of 6 GiB");
    let _early = start(run("--reserve 50%"));
    assert_eq!(reserves(&rig.domain)[0].allowance.reserve(16 * GIB), GIB);

    fs::write(&file, "[defaults]\nmemory = '5g'").unwrap();
    wait_until("the new default holds", || gets(&mut usual, GIB));
    assert!(!gets(&mut usual, GIB));
    fs::write(&file, "[defaults]\nmemory = 4096").unwrap();
    let outcome = run("true").run();
    assert_eq!(outcome.status.code(), Some(125));
    assert_says(&outcome.stderr, &["line 2: defaults.memory = \"4096\": give a size with its unit"]);
}

#[test]
fn a_user_stays_under_the_ceilings_and_under_what_root_has_set() {
    not_on_gpu!();
    if !is_root() {
        skip!("needs root, to act as another user");
    }
    let domain = Domain::new();
    let folder = domain.scratch();
    fs::set_permissions(folder, Permissions::from_mode(0o777)).unwrap();
    let driver = artifact("standin-cuda", "libstandin_cuda.so");
    for (from, to) in
        [(artifact("xsched", "xsched"), "xsched"), (library(), "libxsched.so"), (driver, "libcuda.so.1")]
    {
        fs::copy(from, folder.join(to)).unwrap();
    }
    fs::write(folder.join("rules.toml"), "[defaults]\nmax_memory = '8g'\nmax_reserve = '2g'").unwrap();
    let user = |words: &str| {
        let program =
            Program::new(folder.join("xsched")).args(words.split(' ')).env("LD_LIBRARY_PATH", folder);
        let program =
            program.env("XSCHED_DOMAIN", domain.path()).env("XSCHED_CONFIG", folder.join("rules.toml"));
        program.through(["setpriv", "--reuid=54001", "--regid=54001", "--clear-groups"])
    };
    let _job = start(user("run --name idle"));
    let allowance = || -> Allowance { reserves(&domain)[0].allowance };
    assert_says(&said(user("set idle --reserve 50%")), &["reserve 50% is over the max_reserve of 2 GiB"]);
    assert_eq!(allowance().reserve(16 * GIB), 2 * GIB);
    assert_says(&said(user("set idle --memory 9g")), &["memory 9 GiB is over the max_memory of 8 GiB"]);

    ask(&domain, "set idle --memory 12g --reserve 10g");
    assert_eq!((allowance().limit(16 * GIB), allowance().reserve(16 * GIB)), (Some(12 * GIB), 10 * GIB));
    for (flag, what) in [("--memory", "memory limit"), ("--reserve", "reserve")] {
        let outcome = user(&format!("set idle {flag} 1g")).run();
        assert_eq!(outcome.status.code(), Some(1));
        assert_says(&outcome.stderr, &[&format!("root has set the {what} of job idle")]);
    }
    ask(&domain, "set idle --release");
    assert_eq!(said(user("set idle --reserve 1g")), "");
    assert_eq!(allowance().reserve, Some(Size::Bytes(GIB)));
}
