//! The command line: arguments in, text out.

#![warn(missing_docs)]

mod arguments;
mod bias;
mod experiment;
mod explain;
mod generate;
mod host;
mod init;
mod live;
mod output;
mod pairs;
mod scan;
mod strategies;

use std::ffi::OsString;
use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use unloop_core::{Error, failure};

use crate::arguments::{Arguments, Command};
pub use crate::host::LoadPlugin;

/// Why a command ended early.
enum Halt {
    Error(Error),
    Output(std::io::Error),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

impl From<std::io::Error> for Halt {
    fn from(error: std::io::Error) -> Self {
        Self::Output(error)
    }
}

type Outcome = Result<(), Halt>;

/// The whole of `unloop`, with every strategy, metric and model that the program has registered.
pub fn main() -> ExitCode {
    main_with(std::env::args_os(), |plugin| Err(unloop_lab::needs_python(plugin))).into()
}

/// As [`main`], inside an interpreter that has the arguments and can load plugins. Returns the exit status.
pub fn main_with(arguments: impl IntoIterator<Item = OsString>, load_plugin: LoadPlugin) -> u8 {
    let error = match run(Arguments::parse_from(arguments), load_plugin) {
        Ok(()) => return 0,
        // The reader has seen all that it wanted, as with `| head`.
        Err(Halt::Output(error)) if error.kind() == ErrorKind::BrokenPipe => return 0,
        Err(Halt::Output(error)) => failure!("cannot write the output").because(error),
        Err(Halt::Error(error)) => error,
    };
    output::tell(&format!(
        "{} {}",
        console::style("error:").red().bold().for_stderr(),
        output::printable(&error.to_string())
    ));
    if error.is_mistake() { 2 } else { 1 }
}

fn run(arguments: Arguments, load_plugin: LoadPlugin) -> Outcome {
    // This thread joins the pool, so that parallel work starts without waking another.
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(arguments.threads.map_or(0, usize::from))
        .use_current_thread();
    pool.build_global().map_err(|error| failure!("cannot start the threads").because(error))?;
    let out = &mut std::io::stdout();
    let host = &host::Terminal::new(arguments.device, load_plugin);
    for plugin in &arguments.plugins {
        load_plugin(plugin)?;
    }
    match arguments.command {
        Command::Run(arguments) => experiment::run(out, host, arguments),
        Command::Generate(arguments) => generate::generate(out, host, arguments),
        Command::Explain(arguments) => explain::explain(out, host, arguments),
        Command::Score(arguments) => experiment::score(out, host, arguments),
        Command::Scan(arguments) => scan::scan(out, host, arguments),
        Command::Report(arguments) => experiment::report(out, host, arguments),
        Command::Pairs(arguments) => pairs::pairs(out, host, arguments),
        Command::Tune(arguments) => experiment::tune(out, host, arguments),
        Command::Bias(arguments) => bias::bias(out, host, arguments),
        Command::Init { folder } => init::init(out, &folder),
        Command::Strategies { name } => strategies::describe(out, name.as_deref()),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "unloop", &mut script);
            Ok(out.write_all(&script)?)
        }
    }
}
