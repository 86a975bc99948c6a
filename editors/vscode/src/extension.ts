// Starts `torchlint server`, and starts it again when the user chooses another torchlint.
import * as vscode from "vscode";
import { LanguageClient } from "vscode-languageclient/node";
import { locate, NotFound } from "./locate";

/** The part of the Python extension's API that is used here. */
interface PythonEnvironments {
  getActiveEnvironmentPath(resource?: vscode.Uri): { path: string };
  resolveEnvironment(path: { path: string }): Promise<{ executable: { uri?: vscode.Uri } } | undefined>;
  onDidChangeActiveEnvironmentPath: vscode.Event<unknown>;
}

let client: LanguageClient | undefined;
let lastRestart = Promise.resolve();

export async function activate(context: vscode.ExtensionContext): Promise<void> {
  const log = vscode.window.createOutputChannel("torchlint", { log: true });
  const python = await pythonEnvironments(log);
  const restart = () => {
    lastRestart = lastRestart
      .then(stop)
      .then(() => start(context.extensionPath, python, log))
      .catch((error) => void explain(error, log));
    return lastRestart;
  };
  context.subscriptions.push(
    log,
    vscode.commands.registerCommand("torchlint.restart", restart),
    vscode.workspace.onDidChangeConfiguration((change) => change.affectsConfiguration("torchlint.path") && restart()),
    ...(python ? [python.onDidChangeActiveEnvironmentPath(restart)] : []),
  );
  await restart();
}

export function deactivate(): Promise<void> {
  return lastRestart.then(stop);
}

async function start(cwd: string, python: PythonEnvironments | undefined, log: vscode.LogOutputChannel): Promise<void> {
  const workspace = vscode.workspace.workspaceFolders?.[0]?.uri;
  const environment = await python?.resolveEnvironment(python.getActiveEnvironmentPath(workspace)).catch(() => undefined);
  const hints = {
    setting: vscode.workspace.getConfiguration("torchlint", workspace).get("path", "").trim(),
    interpreter: environment?.executable.uri?.fsPath,
    workspace: workspace?.fsPath,
  };
  const { command, args } = await locate(hints, cwd, (line) => log.info(line));
  const schemes = ["file", "untitled", "vscode-notebook-cell"];
  client = new LanguageClient(
    "torchlint",
    { command, args: [...args, "server"], options: { cwd } },
    { documentSelector: schemes.map((scheme) => ({ scheme, language: "python" })), outputChannel: log },
  );
  await client.start();
}

async function stop(): Promise<void> {
  await client?.dispose().catch(() => undefined); // It rejects if the server never started.
  client = undefined;
}

async function pythonEnvironments(log: vscode.LogOutputChannel): Promise<PythonEnvironments | undefined> {
  try {
    return (await vscode.extensions.getExtension("ms-python.python")?.activate())?.environments;
  } catch (error) {
    log.warn(`The Python extension did not start: ${error}`);
    return undefined;
  }
}

async function explain(error: unknown, log: vscode.LogOutputChannel): Promise<void> {
  const choices: Record<string, () => unknown> = {
    "Try Again": () => vscode.commands.executeCommand("torchlint.restart"),
    "Open Setting": () => vscode.commands.executeCommand("workbench.action.openSettings", "torchlint.path"),
    "Show Log": () => log.show(),
  };
  const message = error instanceof NotFound ? error.message : `torchlint did not start: ${error}`;
  const choice = await vscode.window.showWarningMessage(message, ...Object.keys(choices));
  if (choice) {
    choices[choice]();
  }
}
