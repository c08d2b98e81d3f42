//! Varied keys, the winner map, and figures for a printed page.

use std::collections::HashSet;

use gatherkit_report::{Axis, Band, Report};
use roxmltree::Document;
use serde_json::{Value, json};

use crate::common::*;

/// Two machines, three bandwidths typed out of order, and two sizes.
fn study() -> Report {
    let mut rows = Vec::new();
    for (machine, slowness) in [("near", 1.0), ("far", 3.0)] {
        for (bus, speed) in [("4GB/s", 4.0), ("1GB/s", 1.0), ("2000MB/s", 2.0)] {
            rows.extend([8, 64].map(|bytes| {
                let us = slowness * bytes as f64 / speed;
                with(
                    row("ring", 4, bytes, us),
                    json!({"machine": machine, "bus": bus, "bound_us": us / 2.0}),
                )
            }));
        }
    }
    let bus = json!({"4GB/s": 4e9, "1GB/s": 1e9, "2000MB/s": 2e9});
    let varied = json!({"machine": {"near": null, "far": null}, "bus": bus});
    Report::new([results(json!({"varied": varied}), rows)])
}

fn count(svg: &str, class: &str) -> usize {
    of_class(&Document::parse(svg).unwrap(), class).len()
}

fn noisy(name: &str, bytes: u64, us: f64) -> Value {
    let spread = json!({
        "runs": 20, "noise": "asci-q", "seed": 3, "p5_us": us / 2.0, "p95_us": us * 4.0,
        "median_low_us": us - 1.0, "median_high_us": us + 1.0,
    });
    with(row(name, 4, bytes, us), spread)
}

#[test]
fn a_varied_key_is_the_axis_the_panels_or_the_overlay() {
    let by_bus = study().to_svg();
    let picture = Document::parse(&by_bus).unwrap();
    let x = |label| tick(&picture, label, "x");
    assert_near(x("2000 MB/s"), x("1 GB/s").midpoint(x("4 GB/s")));
    assert!(x("1 GB/s") < x("4 GB/s") && count(&by_bus, "panel") == 4);
    assert!(says(&by_bus, "Allgather of 64 B, 16 ranks on 4 nodes, far"));
    assert_eq!(
        corners(tipped(&picture, "ring: 192.0")[0])[0].0,
        x("1 GB/s")
    );

    let by_size = study().with_axis(Axis::Size);
    assert!(
        says(&by_size.to_svg(), "near, bus = 2000MB/s") && count(&by_size.to_svg(), "panel") == 6
    );
    assert_eq!(
        count(&study().with_varied_axis("machine").to_svg(), "panel"),
        6
    );

    let overlaid = by_size.with_overlay("machine").to_svg();
    assert_eq!(
        (count(&overlaid, "panel"), count(&overlaid, "bound")),
        (3, 6)
    );
    assert!(says(&overlaid, "lower bound, near") && says(&overlaid, "lower bound, far"));
}

#[test]
fn a_lead_within_the_noise_is_a_tie() {
    let rows = [
        ("a", 8, 10.0),
        ("b", 8, 11.5),
        ("a", 64, 25.0),
        ("b", 64, 20.0),
    ];
    let report = report(rows.map(|(name, bytes, us)| noisy(name, bytes, us)));
    let svg = report.to_winners_svg();
    let picture = Document::parse(&svg).unwrap();
    let class = |tip| tipped(&picture, tip)[0].attribute("class");
    assert_eq!(
        (class("a, b: 10.0"), class("b: 20.0")),
        (Some("tie"), Some("win"))
    );
    assert!(says(&svg, "1.25×") && says(&svg, "Noise: asci-q; 20 runs, seed 3."));
    assert!(report.to_html().contains("tied with b"));
    assert_eq!(count(&study().to_winners_svg(), "win"), 12);
}

#[test]
fn a_figure_has_the_size_and_the_text_that_were_asked_for() {
    let curves = report([8, 64].map(|bytes| row("ring", 4, bytes, 5.0)));
    let ranking = report([row("ring", 4, 8, 5.0)]);
    for (report, width, height) in [
        (curves, 240.0, 200.0),
        (ranking, 240.0, 200.0),
        (study(), 504.0, 480.0),
    ] {
        let report = report
            .with_width(width)
            .with_height(height)
            .with_font_size(9.0);
        for svg in [report.to_svg(), report.to_winners_svg()] {
            let picture = Document::parse(&svg).unwrap();
            let side = |name| picture.root_element().attribute(name).unwrap();
            assert_eq!(
                [side("width"), side("height")],
                [width, height].map(|it| format!("{it}pt"))
            );
            // A legend's text is 12 units high.
            let units: f64 = side("viewBox").split(' ').nth(2).unwrap().parse().unwrap();
            assert_near(12.0 * width / units, 9.0);
        }
    }
}

#[test]
fn axes_and_bands_can_be_chosen() {
    let rows = ["a", "b", "c"].map(|name| [8, 64, 512].map(|bytes| noisy(name, bytes, 100.0)));
    let report = report(rows.into_iter().flatten())
        .with_x_range(64..=4096)
        .with_y_range(1.0..=1e7);
    let svg = report.to_svg();
    let picture = Document::parse(&svg).unwrap();
    assert!(!says(&svg, " 8 B") && says(&svg, "4 KiB"));
    assert_eq!(tick(&picture, "10,000,000", "y"), 0.0);
    assert!(
        says(&svg, "bars run from the 5th"),
        "three shaded bands would merge"
    );

    let length = |band| {
        let svg = report.clone().with_band(band).to_svg();
        let ends = of_class(&Document::parse(&svg).unwrap(), "band")
            .first()
            .copied()
            .map(corners);
        ends.map(|ends| ends[1].1 - ends[0].1)
    };
    let decade = tick(&picture, "10", "y") - tick(&picture, "100", "y");
    assert_near(length(Band::Percentiles).unwrap(), decade * 8f64.log10());
    assert_near(
        length(Band::Confidence).unwrap(),
        decade * (101f64 / 99.0).log10(),
    );
    assert_eq!(length(Band::None), None);
}

#[test]
fn an_algorithm_looks_the_same_in_any_company_and_keeps_its_whole_name() {
    let long = "hierarchical:inter=tree,inter.radix=8,inter.segment=65536,overlap=yes";
    let look = |names: &[&str], name: &str| {
        let rows = names
            .iter()
            .flat_map(|name| [8, 64].map(|bytes| row(name, 4, bytes, 5.0)));
        let svg = report(rows).with_width(200.0).to_svg();
        assert!(texts(&svg).concat().contains(name) && !svg.contains('…'));
        let picture = Document::parse(&svg).unwrap();
        let marker = tipped(&picture, &format!("{name}: "))[0];
        let shape = marker.attribute("d").unwrap().split_once('m').unwrap().1;
        [shape, marker.attribute("stroke").unwrap()].map(str::to_owned)
    };
    let all = ["mine", "bruck", long, "ring"];
    let looks = all.map(|name| look(&all, name));
    assert_eq!(looks, all.map(|name| look(&[name], name)));
    assert_eq!(HashSet::from(looks).len(), 4);
}

#[test]
fn a_map_explains_its_numbers_only_if_it_has_room_for_them() {
    let rows =
        (0..12).flat_map(|power| [row("a", 4, 1 << power, 1.0), row("b", 4, 1 << power, 2.0)]);
    let report = report(rows);
    assert!(says(&report.to_winners_svg(), "runner-up"));
    assert!(!says(
        &report.with_width(238.0).to_winners_svg(),
        "runner-up"
    ));
}
