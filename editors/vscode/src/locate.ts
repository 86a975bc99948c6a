// Finds the torchlint to run.
import { execFile } from "node:child_process";
import { homedir } from "node:os";
import * as path from "node:path";
import { promisify } from "node:util";

export interface Program {
  command: string;
  args: string[];
}

export interface Hints {
  setting: string;
  interpreter?: string;
  workspace?: string;
}

export class NotFound extends Error {}

const TIMEOUT_MS = 30_000;

/** `cwd` must not be the user's project: `python -m` would import their files in place of torchlint's. */
export async function locate(hints: Hints, cwd: string, log: (line: string) => void): Promise<Program> {
  for (const program of candidates(hints)) {
    const name = [program.command, ...program.args].join(" ");
    try {
      const args = [...program.args, "--version"];
      const { stdout } = await promisify(execFile)(program.command, args, { cwd, timeout: TIMEOUT_MS });
      if (!/^torchlint \d/m.test(stdout)) {
        throw new Error("it is another program");
      }
      log(`Using ${name}: ${stdout.trim()}`);
      return program;
    } catch (error) {
      log(`Cannot use ${name}: ${(error as Error).message.trim()}`);
    }
  }
  throw new NotFound(advice(hints));
}

function candidates({ setting, interpreter, workspace }: Hints): Program[] {
  if (setting) {
    const expanded = setting.replace(/^~(?=[/\\])/, homedir).replace("${workspaceFolder}", () => workspace ?? ".");
    const isBareName = path.basename(expanded) === expanded;
    return [{ command: isBareName ? expanded : path.resolve(workspace ?? homedir(), expanded), args: [] }];
  }
  const inEnvironment = interpreter ? [{ command: interpreter, args: ["-m", "torchlint"] }] : [];
  return [...inEnvironment, { command: "torchlint", args: [] }];
}

function advice({ setting, interpreter }: Hints): string {
  if (setting) {
    return `The setting torchlint.path is "${setting}", which does not run torchlint. Correct it or clear it.`;
  }
  const where = interpreter ? `in the environment of ${interpreter} or on PATH` : "on PATH";
  const install = `${interpreter ?? "python"} -m pip install <path or git URL of torchlint>`;
  return `torchlint was not found ${where}. Install it with "${install}", or set torchlint.path.`;
}
