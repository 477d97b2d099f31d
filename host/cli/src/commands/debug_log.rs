use std::{io::Write, path::PathBuf};

use clap::{Args, ValueEnum};
use console::Style;
use coven_api::calls::{LogPosition, ReadLog};
use coven_model::{
    Timestamp,
    log::{Filter, Level, Line},
    text::printable,
};
use jiff::tz::TimeZone;
use serde::Serialize;

use crate::{
    error::{Result, cannot},
    session::ModelFlag,
    ui,
};

/// Print a model's log. On a terminal, it goes on with new lines as they come
#[derive(Args)]
#[command(after_help = "Examples:
  coven debug-log
  coven debug-log --replay --include db/0 --level WARNING
  coven debug-log --limit 100")]
pub struct DebugLog {
    /// Start this many lines before the end
    #[arg(short = 'n', long, value_name = "N", default_value_t = 10, conflicts_with_all = ["replay", "limit"])]
    lines: usize,
    /// Print this many of the latest lines, and exit. 0 is all of them
    #[arg(long, value_name = "N", conflicts_with = "tail")]
    limit: Option<usize>,
    /// Start from the oldest line
    #[arg(long)]
    replay: bool,
    /// Go on with new lines, even in a pipe
    #[arg(long)]
    tail: bool,
    /// Exit at the end of the log
    #[arg(long, conflicts_with = "tail")]
    no_tail: bool,
    /// Only lines of this level and above
    #[arg(short, long)]
    level: Option<Level>,
    /// Only this machine, unit or application. May be repeated
    #[arg(short, long, value_name = "ENTITY")]
    include: Vec<String>,
    /// Not this machine, unit or application. May be repeated
    #[arg(short = 'x', long, value_name = "ENTITY")]
    exclude: Vec<String>,
    /// Only this module and those below it. May be repeated
    #[arg(long, value_name = "MODULE")]
    include_module: Vec<String>,
    /// Not this module or those below it. May be repeated
    #[arg(long, value_name = "MODULE")]
    exclude_module: Vec<String>,
    /// Show dates as well as times
    #[arg(long)]
    date: bool,
    /// Show milliseconds
    #[arg(long)]
    ms: bool,
    /// Show times in UTC
    #[arg(long)]
    utc: bool,
    /// Use colour, even in a pipe
    #[arg(long)]
    color: bool,
    /// How to print each line
    #[arg(long, default_value = "text")]
    format: LineFormat,
    /// Write the lines to this file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    model: ModelFlag,
}

#[derive(Clone, Copy, ValueEnum)]
enum LineFormat {
    Text,
    Json,
}

#[derive(Serialize)]
struct Record<'a> {
    timestamp: Timestamp,
    entity: &'a str,
    level: Level,
    module: &'a str,
    message: &'a str,
}

impl DebugLog {
    pub async fn run(self) -> Result {
        let model = self.model.open().await?;
        let on_terminal = self.output.is_none() && ui::stdout_is_terminal();
        console::set_colors_enabled(self.color || on_terminal && console::colors_enabled());
        let follow = self.tail || on_terminal && !self.no_tail && self.limit.is_none();
        let from = match self.limit {
            _ if self.replay => LogPosition::Cursor(0),
            Some(0) => LogPosition::Cursor(0),
            limit => LogPosition::Last(limit.unwrap_or(self.lines)),
        };
        let filter = Filter {
            level: self.level.unwrap_or_default(),
            include: self.include.clone(),
            exclude: self.exclude.clone(),
            include_modules: self.include_module.clone(),
            exclude_modules: self.exclude_module.clone(),
        };
        let mut file = match &self.output {
            Some(path) => {
                Some((ui::create_private(path).map_err(cannot("write", path.display()))?, path))
            }
            None => None,
        };
        let zone = if self.utc { TimeZone::UTC } else { TimeZone::system() };
        let mut left = self.limit.filter(|&limit| limit > 0).unwrap_or(usize::MAX);
        let mut request = ReadLog { from, filter, wait: false };
        loop {
            let mut page = model.call(&request).await?;
            page.lines.truncate(left);
            left -= page.lines.len();
            let lines = page.lines.iter().map(|line| self.render(line, &zone));
            let text: String = lines.collect::<Result<_>>()?;
            match &mut file {
                Some((file, path)) => {
                    file.write_all(text.as_bytes()).map_err(cannot("write", path.display()))?;
                }
                None => ui::print_raw(&text)?,
            }
            if left == 0 || !(page.more || follow) {
                return Ok(());
            }
            (request.from, request.wait) = (LogPosition::Cursor(page.cursor), !page.more);
        }
    }

    fn render(&self, line: &Line, zone: &TimeZone) -> Result<String> {
        let Line { at, entity, level, module, message } = line;
        if let LineFormat::Json = self.format {
            return Ok(ui::json(&Record {
                timestamp: *at,
                entity,
                level: *level,
                module,
                message,
            })?);
        }
        let date = if self.date { "%Y-%m-%d " } else { "" };
        let pattern = format!("{date}%H:%M:%S{}", if self.ms { "%.3f" } else { "" });
        let time = zone.to_datetime(*at).strftime(&pattern).to_string();
        let style = match level {
            Level::Trace | Level::Debug => Style::new().dim(),
            Level::Info => Style::new().blue(),
            Level::Warning => Style::new().yellow(),
            Level::Error | Level::Critical => Style::new().red().bold(),
        };
        let rest = format!("{module} {message}");
        Ok(format!(
            "{}: {time} {} {}\n",
            printable(entity),
            style.apply_to(level),
            printable(&rest)
        ))
    }
}
