/* The figures are fits to the times in docs/performance.md. benchmarks.solution checks them. */
#include "api/ladder.h"

const char *const rung_names[RUNGS] = {"", "jacobi", "amg", "saddle_point", "ilu0", "ilut", "lu"};

typedef struct {
    double fixed, for_an_entry, for_a_row;
} tariff;

/* On one thread, and on a card. */
typedef struct {
    tariff on_cpu, on_card;
} tariffs;

static const tariffs plain_step = {{2e-6, 1e-9, 8e-9}, {7e-6, 1.3e-12, 22e-12}};
static const tariffs jacobi_step = {{2e-6, 1e-9, 10e-9}, {9e-6, 1.5e-12, 40e-12}};
static const tariffs multigrid_set_up = {{2e-4, 100e-9, 1200e-9}, {2.5e-3, 0.2e-9, 7e-9}};
static const tariffs multigrid_step = {{1e-5, 3.5e-9, 50e-9}, {90e-6, 12e-12, 350e-12}};
/* These use one thread. On a card they are between the sweeps and the exact solves. */
static const tariffs ilu0_set_up = {{5e-5, 30e-9, 30e-9}, {3e-3, 3e-9, 0}};
static const tariffs ilu0_step = {{3e-6, 3e-9, 18e-9}, {5e-4, 0.1e-9, 0}};
static const tariff ilut_set_up = {1e-3, 10000e-9, 0}, ilut_step = {2e-5, 20e-9, 20e-9};
static const tariff least_superlu = {1e-3, 400e-9, 0}, least_cudss = {0.02, 500e-9, 0};
static const tariff fill_prediction = {1e-4, 250e-9, 0};

#define SUPERLU_FOR_A_FLOP 0.125e-9
#define SUPERLU_FOR_AN_ENTRY 30e-9 /* of the factors */
#define SUPERLU_SOLVE_FOR_AN_ENTRY 2.5e-9
#define CUDSS_FOR_A_FLOP 0.3e-12
#define CUDSS_SOLVE_FOR_AN_ENTRY 0.05e-9
/* A rough estimate of the fill is trusted up to this many times the price of the exact one. */
#define ROUGH_IN_PREDICTIONS 6

/* The choice must not depend on the threads, so it assumes a middling team. */
#define USUAL_SPEED_UP 3
#define WORK_FOR_A_THREAD 3e5
#define USUAL_RESTART 30
/* That of GMRES whose sweeps cost the CPU as much. On a card, the barriers even the two out. */
#define RECURRENCE_AS_RESTART 10

static double serial_price(tariff of, job_size job)
{
    const double parts = job.is_complex ? 2 : 1;
    return of.fixed + parts * (of.for_an_entry * job.entries + of.for_a_row * job.rows);
}

static double unshared_price(tariffs of, job_size job)
{
    return serial_price(job.on_card ? of.on_card : of.on_cpu, job);
}

static double price(tariffs of, job_size job)
{
    const double threads = (job.entries + USUAL_RESTART * job.rows) / WORK_FOR_A_THREAD;
    return unshared_price(of, job) / (job.on_card ? 1 : fmin(fmax(threads, 1), USUAL_SPEED_UP));
}

/* The sweeps over the basis grow with its length. */
static double step_price(tariffs of, job_size job)
{
    job.rows *= fmax(job.restart / USUAL_RESTART, 0.25);
    return price(of, job);
}

bool suits_cg(rung which, const experience *known)
{
    const matrix_traits *traits = &known->traits;
    return which <= RUNG_AMG && !known->refutes_cg[which] && traits->counts[IS_SAMPLED] > 0 &&
           traits->counts[IS_NOT_HERMITIAN] == 0 && traits->counts[HAS_TINY_DIAGONAL] == 0 &&
           share_of_other_sign(traits) == 0 && !looks_indefinite(traits);
}

rung first_rung(job_size job, const matrix_traits *traits)
{
    /* On a card, Jacobi rules out the basis in half precision. */
    const bool scaling_pays = share_that(traits, DIAGONAL_DIFFERS_WIDELY) > 0.05 ||
                              (!job.on_card && share_that(traits, DIAGONAL_DIFFERS) > 0.25);
    const bool is_safe = share_that(traits, HAS_TINY_DIAGONAL) < 0.01 &&
                         share_that(traits, HAS_ZERO_DIAGONAL) == 0 && !looks_indefinite(traits);
    return scaling_pays && is_safe ? RUNG_JACOBI : RUNG_NONE;
}

/* One of these two goes first, so the other is a last resort. */
static quote quote_plain(rung which, job_size job, const matrix_traits *traits)
{
    const bool is_jacobi = which == RUNG_JACOBI;
    const bool is_first = which == first_rung(job, traits);
    const double step = step_price(is_jacobi ? jacobi_step : plain_step, job);
    const bool is_useless = share_that(traits, HAS_ZERO_DIAGONAL) > 0 ||
                            (traits->counts[IS_SAMPLED] > 0 && !traits->counts[DIAGONAL_DIFFERS]);
    return (quote){.set_up = 2 * step,
                   .refresh = is_jacobi ? step : 0,
                   .step = step,
                   .steps_for_a_digit = (is_first ? 1 : 4) * fmax(sqrt(job.rows), 30),
                   .chance = is_jacobi && is_useless ? 0 : 0.2,
                   .why = is_jacobi ? "the diagonal varies in size" : "it needs no set-up"};
}

static quote quote_multigrid(job_size job, const matrix_traits *traits)
{
    double chance = 0.9;
    chance *= looks_indefinite(traits) ? 0.03 : 1;
    chance *= share_that(traits, IS_FAR_FROM_DOMINANT) > 0.25 ? 0.2 : 1;
    chance *= share_that(traits, HAS_TINY_DIAGONAL) > 0.01 ? 0.1 : 1;
    chance *= share_of_other_sign(traits) > 0.05 ? 0.3 : 1;
    chance *= traits->hubs > 0 ? 0.3 : 1;
    const double set_up = price(multigrid_set_up, job);
    return (quote){.set_up = set_up,
                   .refresh = 0.4 * set_up,
                   .step = price(multigrid_step, job),
                   .steps_for_a_digit = 2,
                   .chance = share_that(traits, HAS_ZERO_DIAGONAL) > 0 ? 0 : chance,
                   .why = chance > 0.25 ? "the matrix looks like diffusion or elasticity"
                                        : "unlikely, but cheap to try"};
}

static quote quote_saddle_point(job_size job, const matrix_traits *traits)
{
    const double tiny = share_that(traits, HAS_TINY_DIAGONAL);
    const double block = fmax(tiny, share_of_other_sign(traits));
    const double set_up = 1.7 * price(multigrid_set_up, job);
    return (quote){.set_up = set_up,
                   .refresh = set_up,
                   .step = 1.7 * price(multigrid_step, job),
                   .steps_for_a_digit = 6,
                   .chance = block == 0 || block > 0.6 ? 0
                             : block > 0.02            ? 0.5
                                                       : 0.1,
                   .why = tiny > 0 ? "part of the diagonal is zero or tiny"
                                   : "part of the diagonal has the other sign"};
}

static quote quote_ilu0(job_size job, const matrix_traits *traits)
{
    double chance = 0.4;
    chance *= looks_indefinite(traits) ? 0.2 : 1;
    chance *= share_that(traits, HAS_TINY_DIAGONAL) > 0.01 ? 0.05 : 1;
    const double set_up = unshared_price(ilu0_set_up, job);
    return (quote){.set_up = set_up,
                   .refresh = set_up,
                   .step = unshared_price(ilu0_step, job),
                   .steps_for_a_digit = fmax(3, 0.16 * sqrt(job.rows)),
                   .chance = chance,
                   .why = "its factors have no fill"};
}

/* SuperLU's incomplete factors save memory, but no time. */
static quote quote_ilut(job_size job, const experience *known)
{
    const bool is_needed = known->rungs[RUNG_LU].is_refused ||
                           (known->fill == FILL_IS_PREDICTED && !known->factors.fits);
    const double set_up = serial_price(ilut_set_up, job);
    return (quote){.set_up = set_up,
                   .refresh = set_up,
                   .step = serial_price(ilut_step, job),
                   .steps_for_a_digit = 6,
                   .chance = is_needed ? 0.5 : 0,
                   .why = "complete factors do not fit"};
}

static double most_for_rough_fill(job_size job, const matrix_traits *traits)
{
    return ROUGH_IN_PREDICTIONS * serial_price(fill_prediction, job) * (traits->hubs > 0 ? 4 : 1);
}

static quote quote_lu(job_size job, const experience *known)
{
    const factor_cost *factors = &known->factors;
    const bool by_cudss = known->fill == FILL_IS_UNKNOWN ? job.on_card : factors->on_card;
    const double least = serial_price(by_cudss ? least_cudss : least_superlu, job);
    const double numbers =
        by_cudss ? CUDSS_FOR_A_FLOP * factors->flops
                 : SUPERLU_FOR_A_FLOP * factors->flops + SUPERLU_FOR_AN_ENTRY * factors->entries;
    const double most_if_rough = most_for_rough_fill(job, &known->traits);
    const double set_up =
        known->fill == FILL_IS_ROUGH ? fmin(least + numbers, most_if_rough) : least + numbers;
    const double for_an_entry = by_cudss ? CUDSS_SOLVE_FOR_AN_ENTRY : SUPERLU_SOLVE_FOR_AN_ENTRY;
    return (quote){.set_up = set_up,
                   .refresh = by_cudss ? numbers + 0.05 * least : set_up,
                   .step = 2e-5 + for_an_entry * fmax(factors->entries, 3 * job.entries),
                   .steps_for_a_digit = 0.25,
                   .chance = 1,
                   .why = by_cudss || !factors->lacks_cudss
                              ? "complete factors are the surest"
                              : "complete factors are the surest; cgpu[direct] would use the card"};
}

bool needs_finer_fill(job_size job, const experience *known)
{
    return known->fill == FILL_IS_UNKNOWN ||
           (known->fill == FILL_IS_ROUGH &&
            quote_lu(job, known).set_up >= most_for_rough_fill(job, &known->traits));
}

quote quote_for(rung which, job_size job, const experience *known)
{
    if (!job.on_card && (job.is_recurrence || (job.may_use_cg && suits_cg(which, known))))
        job.restart = RECURRENCE_AS_RESTART;
    switch (which) {
    case RUNG_AMG:
        return quote_multigrid(job, &known->traits);
    case RUNG_SADDLE_POINT:
        return quote_saddle_point(job, &known->traits);
    case RUNG_ILU0:
        return quote_ilu0(job, &known->traits);
    case RUNG_ILUT:
        return quote_ilut(job, known);
    case RUNG_LU:
        return quote_lu(job, known);
    default:
        return quote_plain(which, job, &known->traits);
    }
}

void note_update(experience *known)
{
    known->are_traits_old = true;
    known->has_tested_cokernel = known->has_cokernel = known->is_cokernel_confirmed = false;
    known->updates++;
    for (rung which = 0; which < RUNGS; which++)
        known->rungs[which].is_refused = false;
}
