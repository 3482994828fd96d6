// A task's review as the owner last chose to see it. Every action names the versions
// in it, and no other version gets in until they refresh.
import { call } from "./ui.js";

export const waits = (row) => !["committed", "undone"].includes(row.state);

// changesOf returns the versions that a row stands for, with those folded into it.
export const changesOf = (row) => [...(row.changes ?? []), ...(row.files ?? []).flatMap(changesOf)];

// sizeOf counts a row's files. Until they are fetched, a folded directory has stand-ins for them.
export function sizeOf(row) {
  const counted = (file) => file.stands_for ?? (file.name.endsWith("/") ? 0 : 1);
  return row.files?.reduce((n, file) => n + counted(file), 0) ?? 1;
}

export const hasStandIns = (row) => !!row.files?.some((file) => "stands_for" in file);

// matching keeps the rows that pass a test, and of a folded directory the files that do.
export function matching(rows, passes) {
  return rows.flatMap((row) => {
    const files = row.files?.filter(passes);
    if (files ? files.length === row.files.length : passes(row)) return [row];
    return files?.length ? [{ ...row, files, version: `${row.version} in part`, partial: true }] : [];
  });
}

// A fingerprint's first part names the change itself. The others stand for what is beneath a directory
// and for the owner's own file, and may move on while the change stays the same.
const keyOf = ({ path, group, fingerprint }) => `${path} ${group} ${fingerprint.split(".")[0]}`;

export function take(review) {
  return { ...review, listed: new Set(review.rows.flatMap(changesOf).map(keyOf)), diffs: new Map() };
}

// fetchFolded swaps the stand-ins in some rows for their files, in the versions that they stood for.
export async function fetchFolded({ label, listed }, rows) {
  const folds = rows.filter(hasStandIns);
  if (folds.length === 0) return;
  const versions = folds.flatMap(({ files }) => files.map(({ version }) => version));
  const found = await call("folded", { task: label, versions });
  for (const fold of folds.filter(hasStandIns)) {
    const wasListed = changesOf(fold).every((change) => listed.has(keyOf(change)));
    fold.files = fold.files.flatMap(({ version }) => found[version]);
    if (wasListed) for (const change of changesOf(fold)) listed.add(keyOf(change));
  }
}

// chosenPaths returns what Undo or Redo takes for some rows. Naming a whole directory, or
// with no path the whole task, takes in the directories that were made or removed too.
export function chosenPaths(rows, directory) {
  const pathsOf = (row) => (row.files && (row.partial || row.name === "./") ? row.files.flatMap(pathsOf) : row.paths);
  const paths = rows.flatMap(pathsOf);
  if (directory === undefined) return paths;
  const depth = directory.split("/").length - 1;
  return depth === 0 ? [] : [btoa(atob(rows[0].paths[0]).split("/").slice(0, depth).join("/")), ...paths];
}

// follow brings a snapshot up to date after an action on the rows in done. What has landed
// is taken from the fresh review. What waits is taken only in the version that was listed.
export async function follow(snapshot, fresh, done) {
  // Part of a fold may have gone, so its files are compared one by one.
  const fetched = new Set(snapshot.rows.filter((row) => row.files && !hasStandIns(row)).map(({ id }) => id));
  const again = fresh.rows.filter(({ id }) => fetched.has(id));
  await fetchFolded({ label: fresh.label, listed: snapshot.listed }, again).catch(() => {}); // they then count as stale
  const isListed = (row) => changesOf(row).every((change) => snapshot.listed.has(keyOf(change)));
  const gone = new Set(done.flatMap(changesOf).map(keyOf));
  const remains = (row) => !changesOf(row).some((change) => gone.has(keyOf(change)));
  const before = new Map(snapshot.rows.filter(waits).map((row) => [row.id, row]));
  const rows = fresh.rows.flatMap((row) => {
    // A conflict copy is the owner's own file, and never changes.
    if (!waits(row) || row.state === "conflict" || isListed(row)) return [row];
    const old = before.get(row.id);
    if (!old) return [];
    if (old.files) return [{ ...old, files: old.files.filter(remains), partial: true, stale: true }];
    return remains(old) ? [{ ...old, stale: true }] : [];
  });
  const shown = rows.filter((row) => row.files?.length !== 0);
  const behind = shown.length < fresh.rows.length || shown.some((row) => row.stale);
  return { ...fresh, rows: shown, listed: snapshot.listed, diffs: snapshot.diffs, behind };
}

// differs reports whether a refresh would show anything else.
export function differs(snapshot, fresh) {
  const digest = ({ rows }) =>
    rows.map((row) => `${row.version} ${row.state} ${row.clash} ${row.changes?.map(keyOf)}`).join();
  return digest(snapshot) !== digest(fresh);
}

// A mark is kept by version, so it clears when the file changes. The browser keeps the latest few thousand.
const keptMarks = 5000;
const storedMarks = () => new Set(localStorage.getItem("viewed")?.split(" "));
let marks = storedMarks();

export const isViewed = (row) => marks.has(row.version);

export function setViewed(row, viewed) {
  marks = storedMarks(); // another window may have added some
  if (viewed) marks.add(row.version);
  else marks.delete(row.version);
  localStorage.setItem("viewed", [...marks].slice(-keptMarks).join(" "));
}
