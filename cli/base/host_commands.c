/* The command lines of the commands that bulkhead-host(8) runs. */
#include "cli/base/host_commands.h"

#include "services/common/engines.h"

const Command host_commands[] = {
    {"up", NULL, "Start Bulkhead on this host, without systemd",
     .options = WITH(LISTEN) | WITH(CONFIG) | WITH(SET)},
    {"down", NULL, "Suspend all sandboxes and stop Bulkhead, keeping the data",
     .options = WITH(FORCE),
     .remark = "With --force, sandboxes end without being suspended, and their disks stay.\n"
               "That is needed while api does not answer."},
    {"status", NULL, "Show what is running", .options = WITH(JSON)},
    {"doctor", NULL, "Check what this host lacks and what weakens isolation",
     .options = WITH(JSON)},
    {"privileges", NULL, "Compare each process with what it is declared to need",
     .options = WITH(JSON)},
    {"check", NULL, "Check privileges and the audit record, for the metrics"},
    {"selftest", NULL, "Prove on this host that sandboxes run, and are confined",
     .options = WITH(BENCH) | WITH(JSON),
     .remark = "It takes a few minutes at most, in a project of its own that it removes."},
    {"engine install", NULL, "Install Firecracker, once its checksum is verified",
     "[VERSION|FILE|URL]", 0, 1, WITH(SHA256),
     .remark = "By default it is the makers' release " FIRECRACKER_RELEASE
               ". Earlier versions stay, for their snapshots."},
    {"engine ls", NULL, "List Firecracker's versions, and what needs each", .options = WITH(JSON)},
    {"engine rm", NULL, "Remove a version of Firecracker that nothing needs", "VERSION", 1, 1,
     WITH(FORCE),
     .remark = "With --force, its snapshots' memory is of use only to the same minor version."},
    {"backup", NULL, "Write an encrypted copy of all that this host keeps", "FILE", 1, 1,
     WITH(KEY) | WITH(CONFIG),
     .remark = "FILE may be - for standard output. The first backup makes the default key."},
    {"restore", NULL, "Fill an empty state directory from a backup", "FILE", 1, 1,
     WITH(KEY) | WITH(CHECK) | WITH(CONFIG) | WITH(SET)},
    {"database upgrade", NULL,
     "Carry the private database to the newest PostgreSQL that is installed",
     .remark = "Sandboxes keep running. Requests that need the database get 503 meanwhile."},
    {"held all", NULL, "Hold every key and secret in a cluster's restored database",
     .options = WITH(CONFIG) | WITH(SET)},
    {"held ls", NULL, "List the keys and secrets that are held after a restore",
     .options = WITH(JSON)},
    {"held rm", NULL, "Revoke keys or remove secrets that are held", "ID...", 1, MANY},
    {"held confirm", NULL, "Let all keys and secrets that are held work again"},
    {"env", NULL, "Print the export lines that point a shell at this installation"},
    {"node join", NULL, "Give this host a cluster's key and its object store's credentials", "FILE",
     1, 1,
     .remark =
         "FILE sets BULKHEAD_CLUSTER_KEY and, unless s3.role is set, AWS_ACCESS_KEY_ID and\n"
         "AWS_SECRET_ACCESS_KEY. It is the same on every host. The host joins when it starts with\n"
         "cluster.address, database.url and s3.url."},
    {"node ls", NULL, "List the cluster's hosts", .options = WITH(JSON)},
    {"node drain", NULL, "Move a host's sandboxes to the others, and give it no more", "[NAME]", 0,
     1, WITH(JSON)},
    {"node admit", NULL, "Give a drained host sandboxes again", "[NAME]", 0, 1},
    {"node recover", NULL, "Bring a lost host's volumes here from the object store", "NAME", 1, 1,
     WITH(FORCE) | WITH(JSON),
     .remark =
         "With --force, a volume that was written after its last copy goes back to that copy."},
    {"node audit", NULL, "Fetch a host's audit record from the object store, and verify it", "NAME",
     1, 1, WITH(JSON)},
    {"rotate ca", NULL, "Replace the intermediate CA that signs for the gateway"},
    {"rotate master-key", NULL, "Encrypt credd's store under new keys"},
    {"rotate identity-key", NULL, "Replace the key that signs the sandboxes' identity tokens"},
    {"tls import", NULL, "Serve the API with your own certificate", "CHAIN KEY", 2, 2},
    {"tls reset", NULL, "Serve the API with credd's own certificate again"},
    {"pool set", NULL, "Keep so many sandboxes of a template and size ready", "TEMPLATE N", 2, 2,
     WITH(CPUS) | WITH(MEMORY) | WITH(DISK) | WITH(PROJECT) | WITH(ORGANISATION)},
    {"project rm", NULL, "Remove a project and its keys, and keep its records", "NAME", 1, 1,
     WITH(ORGANISATION) | WITH(FORCE),
     .remark =
         "With --force, its sandboxes, snapshots, volumes, templates, uploads and secrets are\n"
         "deleted too. Its name cannot be used again."},
    {"organisation limit", NULL, "Show or change an organisation's limits", "NAME", 1, 1,
     WITH(SANDBOXES) | WITH(CPUS) | WITH(MEMORY) | WITH(STORAGE) | WITH(JSON)},
    {"template export", NULL, "Write the base template to a file", "FILE", 1, 1},
    {"template import", NULL, "Use an exported file as the base template", "FILE", 1, 1},
    {0},
};
