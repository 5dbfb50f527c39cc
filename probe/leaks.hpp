// Host identifiers. An open answer says only that a value could be read, and carries its digest.
// It is a leak if a run on the host gives the same digest.
#pragma once

namespace probe {

// What counts of a file. Leaving out its counters makes it comparable between runs.
enum class Part : unsigned char { whole, rows, letters, first_word };
enum class UnameField : unsigned char { release, hostname };

void leak_file(const char* path, Part part = Part::whole);
void leak_line(const char* path, const char* prefix);
void leak_uname(UnameField field);
void leak_addresses();
void leak_disks(const char* attributes);

} // namespace probe
