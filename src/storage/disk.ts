/** Why a sync is made. The simulator leaves each out in turn, to show that it would notice. */
export type SyncPurpose =
  | 'store name'
  | 'names found on opening'
  | 'journal name'
  | 'segment'
  | 'segment name'
  | 'manifest'
  | 'manifest name';

/** With `durable`, each write is synced before it resolves, in the same system call. */
export type WriteMode = 'buffered' | 'durable';

export interface DiskFile {
  /** Writes all of it, or rejects. */
  write(buffers: Buffer[], offset: number): Promise<void>;
  /** Fills the target, unless the file ends first. Gives the number of bytes read. */
  read(target: Buffer, offset: number): Promise<number>;
  readNow(target: Buffer, offset: number): number;
  sizeBytes(): number;
  truncate(sizeBytes: number): Promise<void>;
  sync(purpose: SyncPurpose): Promise<void>;
  /** Nothing may be in flight. */
  close(): void;
}

/** The file system as the store sees it. Passed in, so that tests can cut its power. */
export interface Disk {
  open(path: string, mode: WriteMode | 'read'): DiskFile;
  /** Makes an empty file, in place of any that is there. */
  create(path: string, mode: WriteMode): Promise<DiskFile>;
  rename(from: string, to: string): Promise<void>;
  remove(path: string): Promise<void>;
  /** The names in a directory: none if the path is missing, or is no directory. */
  list(directory: string): Promise<string[]>;
  /** Makes the directory and those above it. Gives the topmost one that it made. */
  makeDirectory(directory: string): Promise<string | undefined>;
  syncDirectory(directory: string, purpose: SyncPurpose): Promise<void>;
  space(directory: string): Promise<{ freeBytes: number; totalBytes: number }>;
  /** Rejects while another holds the directory. Gives the function that lets it go. */
  lock(directory: string): Promise<() => Promise<void>>;
}

export function hasCode(error: unknown, ...codes: string[]): boolean {
  return codes.includes((error as NodeJS.ErrnoException | undefined)?.code ?? '');
}

export function isDiskFull(error: unknown): boolean {
  return hasCode(error, 'ENOSPC', 'EDQUOT');
}

export async function withFile<Result>(
  file: DiskFile,
  use: (file: DiskFile) => Promise<Result>,
): Promise<Result> {
  try {
    return await use(file);
  } finally {
    file.close();
  }
}

/** The same disk with every sync left out. */
export function withoutSyncs(disk: Disk): Disk {
  const skip = async (): Promise<void> => {};
  const unsynced = (file: DiskFile): DiskFile => ({ ...file, sync: skip });
  return {
    ...disk,
    open: (path, mode) => unsynced(disk.open(path, mode === 'read' ? mode : 'buffered')),
    create: async (path) => unsynced(await disk.create(path, 'buffered')),
    syncDirectory: skip,
  };
}
