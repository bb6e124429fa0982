use super::*;

/// The ticks that follow `start`, in UTC, each without its year and its zero seconds.
#[track_caller]
fn check(schedule: &str, start: &str, expected: &[&str]) {
    let schedule = Schedule::parse(schedule, &TimeZone::UTC).unwrap();
    let ticks = std::iter::successors(start.parse().ok(), |tick| schedule.next_after(*tick));
    let short = |tick: Timestamp| tick.to_string()[5..].replace(":00Z", "");
    assert_eq!(ticks.skip(1).take(expected.len()).map(short).collect::<Vec<_>>(), expected);
}

/// A Thursday.
const NEW_YEAR: &str = "2026-01-01T00:00:00Z";

#[test]
fn fields_take_lists_ranges_steps_and_names() {
    check("* * * * *", "2026-01-01T00:00:59.9Z", &["01-01T00:01", "01-01T00:02"]);
    check("*/25 0 * * ?", NEW_YEAR, &["01-01T00:25", "01-01T00:50", "01-02T00:00"]);
    check("50/5 1,3 * * *", NEW_YEAR, &["01-01T01:50", "01-01T01:55", "01-01T03:50"]);
    check("0 9 * FEB-dec/3 Mon", NEW_YEAR, &["02-02T09:00", "02-09T09:00"]);
    check("0 0 31 * *", NEW_YEAR, &["01-31T00:00", "03-31T00:00"]);
    check("0 0 29 2 *", "2096-03-01T00:00:00Z", &["02-29T00:00"]);
}

#[test]
fn a_day_and_a_weekday_are_alternatives_unless_one_is_a_wildcard() {
    check("0 0 3 * mon", NEW_YEAR, &["01-03T00:00", "01-05T00:00"]);
    check("0 0 */1 * mon", NEW_YEAR, &["01-05T00:00", "01-12T00:00"]);
    check("0 0 */2 * fri", NEW_YEAR, &["01-02T00:00", "01-03T00:00"]);
    check("0 0 1-31 * mon", NEW_YEAR, &["01-02T00:00", "01-03T00:00"]);
}

#[test]
fn descriptors_and_intervals() {
    check("@hourly", NEW_YEAR, &["01-01T01:00"]);
    check("@midnight", NEW_YEAR, &["01-02T00:00"]);
    check("@weekly", NEW_YEAR, &["01-04T00:00"]);
    check("@monthly", NEW_YEAR, &["02-01T00:00"]);
    check("@yearly", "2026-06-01T00:00:00Z", &["01-01T00:00"]);
    check("@every 30m1.5h", NEW_YEAR, &["01-01T02:00", "01-01T04:00"]);
    check("@every 2900ms", "2026-01-01T00:00:00.5Z", &["01-01T00:00:02Z"]);
    check("@every -1h", NEW_YEAR, &["01-01T00:00:01Z"]);
}

#[test]
fn ticks_follow_the_clocks_of_the_zone() {
    check("TZ=Asia/Kathmandu @daily", NEW_YEAR, &["01-01T18:15"]);
    let new_york = |fields| format!("CRON_TZ=America/New_York {fields}");
    check(&new_york("0 12 * * *"), "2026-03-07T00:00:00Z", &["03-07T17:00", "03-08T16:00"]);
    check(&new_york("30 2 * * *"), "2026-03-07T00:00:00Z", &["03-07T07:30", "03-09T06:30"]);
    check(&new_york("30 1 * * *"), "2026-11-01T00:00:00Z", &["11-01T05:30", "11-01T06:30", "11-02T06:30"]);
    // Santiago skips midnight itself.
    check("TZ=America/Santiago 0 0,1 6 9 *", "2026-09-01T00:00:00Z", &["09-06T04:00"]);
}

#[test]
fn some_schedules_have_no_next_tick() {
    for (text, time) in
        [("0 0 30 2 *", Timestamp::UNIX_EPOCH), ("@daily", Timestamp::MAX), ("@every 1h", Timestamp::MAX)]
    {
        assert_eq!(Schedule::parse(text, &TimeZone::UTC).unwrap().next_after(time), None, "{text}");
    }
}

#[test]
fn a_refusal_names_the_wrong_part() {
    let cases = [
        ("", "it needs 5 fields and has 0"),
        ("0 0 12 * * ?", "it needs 5 fields and has 6"),
        ("TZ=UTC", "it needs 5 fields and has 0"),
        ("60 * * * *", r#""60" is no minute"#),
        ("*/0 * * * *", r#""*/0" is no minute"#),
        ("* 22-2 * * *", r#""22-2" is no hour"#),
        ("* * L * *", r#""L" is no day of the month"#),
        ("* * * 0 *", r#""0" is no month"#),
        ("* * * * 1,7", r#""7" is no day of the week"#),
        ("@reboot", r#"there is no descriptor "@reboot""#),
        ("@every 1d", r#""1d" is no duration"#),
        ("@every 10", r#""10" is no duration"#),
        ("@every 9999999h", r#""9999999h" is no duration"#),
        ("TZ=../../etc/passwd @daily", r#"there is no time zone "../../etc/passwd""#),
    ];
    for (text, reason) in cases {
        assert_eq!(Schedule::parse(text, &TimeZone::UTC).unwrap_err().reason, reason, "{text}");
    }
}
