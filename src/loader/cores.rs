//! The cores that are this process's own, where a launcher has started several ranks on the machine.

use std::fs;

use crate::parallel;

/// All the cores that the process may use, or under torchrun or srun its share of them.
pub(super) fn own_cores() -> usize {
    let variable = |name: &str| std::env::var(name).ok();
    let cores = parallel::cores();
    let Some(ranks) = ranks_on_machine(&variable) else { return cores };
    let allowed = allowed_cores("thread-self").unwrap_or(cores);
    // Slurm may give a job only part of a machine. Elsewhere, the first process has all of the machine or container.
    let of_job = number(&variable, "SLURM_CPUS_ON_NODE").or_else(|| allowed_cores("1")).unwrap_or(allowed);
    cores.div_ceil(ranks_sharing(ranks, allowed, of_job))
}

/// How many of a machine's ranks run on the cores that one of them is allowed. It is all of them if they are not
/// bound, and one if each is bound to cores of its own, which must not be divided again.
fn ranks_sharing(ranks: usize, allowed: usize, of_job: usize) -> usize {
    ranks.saturating_mul(allowed).div_ceil(of_job.max(allowed))
}

type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

/// The variables only tune a default, so one that is not a positive number counts as unset.
fn number(variable: Variables, name: &str) -> Option<usize> {
    variable(name)?.trim().parse().ok().filter(|&number| number > 0)
}

fn ranks_on_machine(variable: Variables) -> Option<usize> {
    let ranks = number(variable, "LOCAL_WORLD_SIZE").or_else(|| slurm_tasks(variable))?;
    // `WORLD_SIZE=1` is how a user says that a process runs alone, whatever it has inherited.
    Some(number(variable, "WORLD_SIZE").map_or(ranks, |world| ranks.min(world)))
}

/// Slurm lists the tasks of a step node by node, where `4(x2),3` stands for 4, 4 and 3.
fn slurm_tasks(variable: Variables) -> Option<usize> {
    let mut node: usize = variable("SLURM_NODEID")?.parse().ok()?;
    for entry in variable("SLURM_STEP_TASKS_PER_NODE")?.split(',') {
        let (tasks, nodes) = entry.trim_end_matches(')').split_once("(x").unwrap_or((entry, "1"));
        match node.checked_sub(nodes.parse().ok()?) {
            Some(later) => node = later,
            None => return tasks.parse().ok().filter(|&tasks| tasks > 0),
        }
    }
    None
}

/// The number of cores in a process's affinity mask.
fn allowed_cores(process: &str) -> Option<usize> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let mask = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed:"))?;
    let cores = mask.chars().filter_map(|digit| digit.to_digit(16)).map(u32::count_ones).sum::<u32>();
    (cores > 0).then_some(cores as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ranks(variables: &str) -> Option<usize> {
        let pairs = || variables.split_whitespace().filter_map(|pair| pair.split_once('='));
        ranks_on_machine(&|name| pairs().find(|pair| pair.0 == name).map(|pair| pair.1.into()))
    }

    #[test]
    fn each_launcher_tells_the_ranks_on_this_machine() {
        assert_eq!(ranks("WORLD_SIZE=16 LOCAL_WORLD_SIZE=8"), Some(8));
        let on_node = |node| ranks(&format!("SLURM_STEP_TASKS_PER_NODE=4(x2),3,2(x10) SLURM_NODEID={node}"));
        assert_eq!([0, 1, 2, 3, 12, 13].map(on_node), [Some(4), Some(4), Some(3), Some(2), Some(2), None]);
        // srun starts one torchrun on each node.
        assert_eq!(ranks("SLURM_STEP_TASKS_PER_NODE=1(x2) SLURM_NODEID=1 LOCAL_WORLD_SIZE=8"), Some(8));
        assert_eq!(ranks("SLURM_STEP_TASKS_PER_NODE=4 SLURM_NODEID=0 WORLD_SIZE=1"), Some(1));
    }

    #[test]
    fn a_batch_script_and_bad_variables_divide_nothing() {
        for variables in [
            "",
            "SLURM_TASKS_PER_NODE=4 SLURM_NODEID=0",
            "LOCAL_WORLD_SIZE=0",
            "LOCAL_WORLD_SIZE=many",
            "SLURM_STEP_TASKS_PER_NODE=0 SLURM_NODEID=0",
            "SLURM_STEP_TASKS_PER_NODE=4(x SLURM_NODEID=0",
        ] {
            assert_eq!(ranks(variables), None, "{variables}");
        }
    }

    #[test]
    fn cores_that_a_launcher_has_divided_are_not_divided_again() {
        let threads = |allowed: usize| allowed.div_ceil(ranks_sharing(8, allowed, 64));
        let [unbound, bound_to_a_socket, bound_to_its_share, bound_to_fewer] = [64, 32, 8, 2].map(threads);
        assert_eq!([unbound, bound_to_a_socket, bound_to_its_share, bound_to_fewer], [8, 8, 8, 2]);
    }
}
