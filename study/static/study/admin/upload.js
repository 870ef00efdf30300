// Uploads selected or dropped photos in batches, and shows the progress of their import.
import { refreshPage, removeErrorMessages } from "./auto_refresh.js";
import { checkSession } from "./session.js";

const MAX_FILES_PER_BATCH = 50;
const MAX_BYTES_PER_BATCH = 50e6;
// The part of a batch's progress that is the transfer. The rest is the server's import.
const TRANSFER_FRACTION = 0.3;
const SIGNED_OUT_MESSAGE = "you are signed out. Sign in again, then add the files again.";

const isArchive = ({ path }) => /\.zip$/i.test(path);

export function initialiseUploadForm(form) {
  const input = form.querySelector("input[type=file]");
  let queue = Promise.resolve();
  const enqueueUpload = (items) => {
    queue = queue.then(async () => uploadItems(form, (await Promise.all(items)).flat()));
  };
  input.addEventListener("change", () => {
    enqueueUpload([...input.files].map((file) => ({ file, path: file.name })));
    input.value = "";
  });
  form.addEventListener("dragover", (event) => event.preventDefault());
  form.addEventListener("drop", (event) => {
    event.preventDefault();
    // The DataTransfer is emptied when this handler returns, so its items are read now.
    enqueueUpload([...event.dataTransfer.items].map(readDroppedItem));
  });
}

function readDroppedItem(item) {
  const entry = item.webkitGetAsEntry();
  if (entry) return listFiles(entry);
  const file = item.getAsFile();
  return file ? [{ file, path: file.name }] : [];
}

async function listFiles(entry) {
  if (entry.isFile) {
    return [{ file: await new Promise((resolve) => entry.file(resolve)), path: entry.fullPath }];
  }
  const reader = entry.createReader();
  const children = [];
  while (true) {
    const entries = await new Promise((resolve) => reader.readEntries(resolve));
    if (entries.length === 0) return (await Promise.all(children.map(listFiles))).flat();
    children.push(...entries);
  }
}

// Each archive is one batch. The other batches carry the `paths` of all files outside archives.
function splitIntoBatches(items) {
  const fileItems = items.filter((item) => !isArchive(item));
  const paths = fileItems.map(({ path }) => path);
  const batches = [];
  for (const [index, { file }] of fileItems.entries()) {
    const last = batches.at(-1);
    if (last?.files.length < MAX_FILES_PER_BATCH && last.size + file.size < MAX_BYTES_PER_BATCH) {
      last.files.push(file);
      last.size += file.size;
    } else {
      batches.push({ files: [file], size: file.size, firstIndex: index, paths });
    }
  }
  for (const { file } of items.filter(isArchive)) {
    batches.push({ files: [file], size: file.size, firstIndex: 0, paths: [] });
  }
  return batches;
}

async function uploadItems(form, items) {
  const progressBar = form.querySelector("progress");
  const noticeList = form.querySelector(".notices");
  const addNotice = (className, textContent) =>
    noticeList.append(Object.assign(document.createElement("li"), { className, textContent }));
  const preventUnload = (event) => event.preventDefault();
  addEventListener("beforeunload", preventUnload);
  noticeList.replaceChildren();
  removeErrorMessages();
  Object.assign(progressBar, { hidden: false, value: 0 });
  const batches = splitIntoBatches(items);
  const errors = [];
  const warnings = [];
  let addedCount = 0;
  for (const [index, batch] of batches.entries()) {
    try {
      const result = await sendBatch(form, batch, (fraction) => {
        progressBar.value = (index + fraction) / batches.length;
      });
      addedCount += result.added_count;
      errors.push(...result.errors);
      warnings.push(...result.warnings);
    } catch (error) {
      errors.push(`The upload stopped at ${batch.files[0].name}: ${error.message}`);
      break;
    }
  }
  removeEventListener("beforeunload", preventUnload);
  progressBar.hidden = true;
  await refreshPage();
  const summary = `Added ${addedCount} photo${addedCount === 1 ? "" : "s"}.`;
  addNotice(addedCount ? "success" : "warning", summary);
  for (const text of new Set(errors)) addNotice("error", text);
  for (const text of new Set(warnings)) addNotice("warning", text);
}

function describeFailure(status, byteCount) {
  if (checkSession() === "signed-out") return SIGNED_OUT_MESSAGE;
  const size = `${Math.ceil(byteCount / 1e6)} MB`;
  if (status === 413) {
    return (
      `a request of ${size} was refused as too large (HTTP 413). Raise the upload limit of the ` +
      "proxy in front of whichreal, such as nginx's client_max_body_size."
    );
  }
  const remedy = "Reload this page and add the files again.";
  if (status >= 400) return `the server answered with HTTP ${status}. ${remedy}`;
  // A proxy may close the connection during the request, before the browser reads its 413.
  return `the server did not answer. ${remedy} If a proxy limits uploads, it must allow ${size}.`;
}

// Resolves to the import's result. Uses XMLHttpRequest, because fetch reports no upload progress.
function sendBatch(form, { files, size, firstIndex, paths }, showProgress) {
  const maxBytes = Number(form.dataset.maxBytes);
  if (size > maxBytes) {
    throw new Error(`it is over ${maxBytes / 1e9} GB. Drop the unpacked folder instead.`);
  }
  if (checkSession() === "signed-out") throw new Error(SIGNED_OUT_MESSAGE);
  const body = new FormData(form);
  body.set("first", firstIndex);
  body.set("paths", JSON.stringify(paths));
  for (const file of files) body.append("files", file);
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    const parseLastLine = () => {
      const line = request.responseText.split("\n").at(-2);
      return line?.startsWith("{") ? JSON.parse(line) : { progress_fraction: 0 };
    };
    request.upload.onprogress = ({ loaded, total }) =>
      showProgress((TRANSFER_FRACTION * loaded) / total);
    request.onprogress = () =>
      showProgress(TRANSFER_FRACTION + (1 - TRANSFER_FRACTION) * parseLastLine().progress_fraction);
    request.onloadend = () => {
      const result = parseLastLine();
      if ("added_count" in result) resolve(result);
      else reject(new Error(describeFailure(request.status, size)));
    };
    request.open("POST", form.action);
    request.send(body);
  });
}
