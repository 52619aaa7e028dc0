//! A moment in the past, as people type it.

use jiff::civil::{DateTime, Time};
use jiff::{Span, Timestamp, ZonedDateTime};

const ADVICE: &str = "give a span such as 12h or 7d, today, yesterday, a date such as 2026-03-14, a time such as 18:00, \
                      or a day and a time";

/// What names no time zone is in that of `now`.
pub fn parse(text: &str, now: &ZonedDateTime) -> Result<Timestamp, &'static str> {
    let text = text.trim();
    if text.strip_suffix('M').is_some_and(|number| number.trim().parse::<f64>().is_ok()) {
        return Err("M could be minutes or months: write min or month");
    }
    let in_zone = || {
        let absolute =
            text.parse::<DateTime>().ok().and_then(|it| it.to_zoned_datetime(now.time_zone().clone()).ok());
        absolute.or_else(|| relative(&text.to_lowercase(), now))
    };
    text.parse().ok().or_else(|| Some(in_zone()?.timestamp())).ok_or(ADVICE)
}

fn relative(text: &str, now: &ZonedDateTime) -> Option<ZonedDateTime> {
    let at = |day: &ZonedDateTime, time: Time| day.with().time(time).build().ok();
    let (word, rest) = text.split_once(' ').unwrap_or((text, "00:00"));
    match word {
        "today" => at(now, time_of_day(rest)?),
        "yesterday" => at(&now.yesterday().ok()?, time_of_day(rest)?),
        _ if text.contains(':') => {
            let time = time_of_day(text)?;
            at(now, time).filter(|today| today <= now).or_else(|| at(&now.yesterday().ok()?, time))
        }
        _ => now.checked_sub(text.parse::<Span>().ok()?.abs()).ok(),
    }
}

fn time_of_day(text: &str) -> Option<Time> {
    ["%H:%M", "%H:%M:%S"].into_iter().find_map(|format| Time::strptime(format, text.trim()).ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_days_dates_and_times_are_read() {
        let now: ZonedDateTime = "2026-03-14T09:30+02:00[+02:00]".parse().unwrap();
        for (text, wanted) in [
            ("12h", "2026-03-13T19:30:00Z"),
            ("1.5h", "2026-03-14T06:00:00Z"),
            ("90m", "2026-03-14T06:00:00Z"),
            ("1h 30min", "2026-03-14T06:00:00Z"),
            (" 7D ", "2026-03-07T07:30:00Z"),
            ("-7d", "2026-03-07T07:30:00Z"),
            ("2 weeks ago", "2026-02-28T07:30:00Z"),
            ("1 month", "2026-02-14T07:30:00Z"),
            ("today", "2026-03-13T22:00:00Z"),
            ("Yesterday", "2026-03-12T22:00:00Z"),
            ("yesterday 18:00", "2026-03-13T16:00:00Z"),
            ("18:00", "2026-03-13T16:00:00Z"),
            ("8:15", "2026-03-14T06:15:00Z"),
            ("2026-03-01", "2026-02-28T22:00:00Z"),
            ("2026-03-01 18:00", "2026-03-01T16:00:00Z"),
            ("2026-03-01T18:00:05", "2026-03-01T16:00:05Z"),
            ("2026-03-01T18:00:00-05:00", "2026-03-01T23:00:00Z"),
        ] {
            assert_eq!(parse(text, &now).map(|moment| moment.to_string()), Ok(wanted.into()), "{text}");
        }
        assert!(parse("1M", &now).is_err_and(|why| why.contains("months")));
        for text in ["", "12", "soon", "2026-02-30", "25:00", "yesterday noon", "99999999d"] {
            assert_eq!(parse(text, &now), Err(ADVICE), "{text}");
        }
    }
}
