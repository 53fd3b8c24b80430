//! The system properties, from the heap.

use std::collections::BTreeMap;

use super::fault::{Failure, Fault};
use super::heap::{Collections, MapEntry, Objects, Period};
use super::heap::{concurrent_map_entries, hashtable_entries};
use super::vm::Vm;

const SYSTEM_KLASS: &str = "vmClasses::_klasses[static_cast<int>(vmClassID::System_klass_knum)]\
    |SystemDictionary::_well_known_klasses[SystemDictionary::System_klass_knum]";
const MOST_PROPERTIES: usize = 1 << 18;
const LONGEST_STRING: usize = 4 << 20;
const MOST_TEXT_BYTES: usize = 64 << 20;
/// How many `Properties` may stand behind each other as defaults.
const MOST_DEFAULTS: usize = 16;
/// How often a reading may fail while no collection explains it.
const MOST_CALM_FAILURES: usize = 3;

type Properties = BTreeMap<String, String>;

/// The properties that the attach operation `properties` lists.
pub fn read(vm: &Vm) -> Result<Properties, Failure> {
    let objects = Objects::new(vm)?;
    let system = vm.get_static(SYSTEM_KLASS)?;
    let mut collections = Collections::new(vm)?;
    let mut unconfirmed: Option<(Period, Properties)> = None;
    let mut calm_failures = 0;
    loop {
        collections.begin_period();
        let outcome = objects.read_stable(|| read_once(&objects, system));
        let period = collections.end_period();
        match outcome {
            Ok(properties) if period.is_calm => return Ok(properties),
            Ok(properties) => {
                if let Some((earlier, same)) = &unconfirmed
                    && period.is_after(*earlier)
                    && *same == properties
                {
                    return Ok(properties);
                }
                unconfirmed = Some((period, properties));
            }
            Err(fault) if period.is_calm => {
                calm_failures += 1;
                if calm_failures == MOST_CALM_FAILURES {
                    return Err(fault.into());
                }
            }
            Err(_) => objects.classes.forget(),
        }
        if collections.is_out_of_patience() {
            return Err(Failure::RestlessHeap);
        }
        collections.await_change();
    }
}

fn read_once(objects: &Objects, system: u64) -> Result<Properties, Fault> {
    let mut properties = Properties::new();
    let mut text_bytes = 0;
    let mut holder = objects.static_reference(system, "props")?;
    for _ in 0..MOST_DEFAULTS {
        for MapEntry { key, value } in entries(objects, holder)? {
            // A `Properties` can hold any object, but only strings count as properties.
            if !is_string(objects, key)? || !is_string(objects, value)? {
                continue;
            }
            let (key, value) = (whole_string(objects, key)?, whole_string(objects, value)?);
            text_bytes += key.len() + value.len();
            if text_bytes > MOST_TEXT_BYTES {
                return Err(Fault::MapTooLarge);
            }
            properties.entry(key).or_insert(value);
        }
        holder = objects.reference(holder, "defaults")?;
        if holder == 0 {
            return Ok(properties);
        }
    }
    Err(Fault::MapTooLarge)
}

/// From JDK 9 on a `Properties` leaves the `Hashtable` that it extends without a table
/// (JDK-8029891).
fn entries(objects: &Objects, properties: u64) -> Result<Vec<MapEntry>, Fault> {
    if objects.reference(properties, "table")? != 0 {
        return hashtable_entries(objects, properties, MOST_PROPERTIES);
    }
    let map = objects.reference(properties, "map")?;
    concurrent_map_entries(objects, map, MOST_PROPERTIES)
}

fn is_string(objects: &Objects, object: u64) -> Result<bool, Fault> {
    Ok(objects.classes.name(objects.klass(object)?)? == "java.lang.String")
}

fn whole_string(objects: &Objects, string: u64) -> Result<String, Fault> {
    // A string that is cut here is too long for the check, even if it is in UTF-16.
    let text = objects.string_up_to(string, 2 * LONGEST_STRING as u64 + 2)?;
    if text.len() > LONGEST_STRING {
        return Err(Fault::MapTooLarge);
    }
    Ok(text)
}
