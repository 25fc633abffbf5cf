# A cluster of Linux machines that you own. Fill in the addresses, the user and the key, then in the project's folder:
#
#   ray up cluster/own-machines.yaml
#   study run squad --cluster cluster/own-machines.yaml
#
# Each machine needs sshd, rsync and the same minor version of Python, 3.11 or later. None needs a shared disk.
# They must reach one another on any port. Ray checks a token but does not encrypt, so use a network that you trust.
cluster_name: qa-study-own
auth_mode: token

provider:
  type: local
  head_ip: HEAD_ADDRESS  # as the workers see it. If you reach it by another address, add that as external_head_ip
  worker_ips: [WORKER_ADDRESS, WORKER_ADDRESS]

auth:
  ssh_user: USER
  # Ray copies this key to the head, which starts the workers with it. Make one for the purpose, with no passphrase.
  ssh_private_key: ~/.ssh/qa-study

file_mounts:
  # The working folder. Written thus, `ray up` in any other folder fails rather than sending what is there.
  ~/.qa-study/project: cluster/..
rsync_exclude: [".*", /studies, /build, __pycache__, "*.egg-info"]

setup_commands:
  - bash ~/.qa-study/project/cluster/node.sh setup

# Options of `ray start` may follow either command, such as --num-cpus=0 --num-gpus=0 to keep trials off the head.
head_start_ray_commands:
  - bash ~/.qa-study/project/cluster/node.sh head squad
  - ": node.sh ran ray start --autoscaling-config"  # does nothing, but `ray up` warns unless it finds these words
worker_start_ray_commands:
  - bash ~/.qa-study/project/cluster/node.sh worker
