// A project folder as a zip, without what the server would leave out: that may be large, or secret.

const CRC_TABLE = Uint32Array.from({ length: 256 }, (_, byte) => {
  for (let bit = 0; bit < 8; bit++) byte = byte & 1 ? 0xedb88320 ^ (byte >>> 1) : byte >>> 1;
  return byte;
});
const UTF8_NAMES = 0x800;
const FIRST_DAY = 0x21;

function crc32(bytes) {
  let crc = ~0;
  for (let i = 0; i < bytes.length; i++) crc = CRC_TABLE[(crc ^ bytes[i]) & 255] ^ (crc >>> 8);
  return ~crc >>> 0;
}

const u16 = (number) => [number & 255, (number >>> 8) & 255];
const u32 = (number) => [...u16(number), ...u16(number >>> 16)];

// Stored, not compressed.
async function zip(files) {
  const [members, directory] = [[], []];
  let [offset, directorySize] = [0, 0];
  for (const file of files) {
    const [name, bytes] = [new TextEncoder().encode(file.webkitRelativePath), new Uint8Array(await file.arrayBuffer())];
    const facts = [...[20, UTF8_NAMES, 0, 0, FIRST_DAY].flatMap(u16), ...[crc32(bytes), bytes.length, bytes.length].flatMap(u32), ...[name.length, 0].flatMap(u16)];
    const header = Uint8Array.from([...u32(0x04034b50), ...facts, ...name]);
    const entry = Uint8Array.from([...u32(0x02014b50), ...u16(20), ...facts, ...[0, 0, 0].flatMap(u16), ...[0, offset].flatMap(u32), ...name]);
    members.push(header, new Blob([bytes]));
    directory.push(entry);
    offset += header.length + bytes.length;
    directorySize += entry.length;
  }
  const end = [...u32(0x06054b50), ...[0, 0, files.length, files.length].flatMap(u16), ...[directorySize, offset].flatMap(u32), ...u16(0)];
  return [...members, ...directory, Uint8Array.from(end)];
}

function checkLimits(files, rules) {
  const refuse = (what) => {
    throw Object.assign(new Error(`${what}. Move data out of the folder, and name it under “Data sets”.`), { field: "repro" });
  };
  const large = files.find((file) => file.size > rules.fileBytes);
  if (large) refuse(`${large.webkitRelativePath} is over the limit of ${rules.fileBytes / 1e6} MB a file`);
  if (files.reduce((sum, file) => sum + file.size, 0) > rules.totalBytes) refuse(`The folder is over the limit of ${rules.totalBytes / 1e6} MB`);
  if (files.length > rules.files) refuse(`The folder is over the limit of ${rules.files} files`);
}

export async function packFolder(all, rules) {
  const partsOf = (file) => file.webkitRelativePath.split("/").slice(1);
  const environments = new Set(all.filter((file) => file.name === "pyvenv.cfg").map((file) => partsOf(file).slice(0, -1).join("/")));
  const leftOut = new Set();
  const files = all.filter((file) => {
    const isLargeCheckpoint = file.size > rules.fileBytes && rules.weights.some((ending) => file.name.endsWith(ending));
    const reason =
      partsOf(file).find((part, n, parts) => rules.leftOut.includes(part) || environments.has(parts.slice(0, n + 1).join("/"))) ??
      (isLargeCheckpoint && partsOf(file).join("/"));
    if (reason) leftOut.add(reason);
    return !reason;
  });
  checkLimits(files, rules);
  const name = all[0].webkitRelativePath.split("/")[0];
  const without = leftOut.size ? ` Left out: ${[...leftOut].sort().join(", ")}.` : "";
  return { file: new File(await zip(files), name), words: `The folder ${name}, with ${files.length} file${files.length === 1 ? "" : "s"}.${without}` };
}
