/* Solves Poisson's equation on a 256 x 256 grid with PETSc, by the method that -ksp_type names. */
#include <petscksp.h>

enum { SIDE = 256 };

int main(int argc, char **argv) {
    Mat laplacian;
    Vec solution, source;
    KSP solver;
    KSPConvergedReason reason;
    PetscInt first, end;
    PetscReal norm;
    PetscCall(PetscInitialize(&argc, &argv, NULL, NULL));
    PetscCall(MatCreateAIJ(PETSC_COMM_WORLD, PETSC_DECIDE, PETSC_DECIDE, SIDE * SIDE, SIDE * SIDE, 5, NULL, 2, NULL,
                           &laplacian));
    PetscCall(MatGetOwnershipRange(laplacian, &first, &end));
    for (PetscInt point = first; point < end; point++) {
        /* PETSc leaves out negative columns. */
        PetscInt x = point % SIDE, y = point / SIDE;
        PetscInt columns[] = {point, x > 0 ? point - 1 : -1, x < SIDE - 1 ? point + 1 : -1, point - SIDE,
                              y < SIDE - 1 ? point + SIDE : -1};
        PetscCall(MatSetValues(laplacian, 1, &point, 5, columns, (PetscScalar[]){4, -1, -1, -1, -1}, INSERT_VALUES));
    }
    PetscCall(MatAssemblyBegin(laplacian, MAT_FINAL_ASSEMBLY));
    PetscCall(MatAssemblyEnd(laplacian, MAT_FINAL_ASSEMBLY));
    PetscCall(MatCreateVecs(laplacian, &solution, &source));
    PetscCall(VecSet(source, 1));

    PetscCall(KSPCreate(PETSC_COMM_WORLD, &solver));
    PetscCall(KSPSetOperators(solver, laplacian, laplacian));
    PetscCall(KSPSetTolerances(solver, 1e-8, PETSC_DEFAULT, PETSC_DEFAULT, PETSC_DEFAULT));
    PetscCall(KSPSetFromOptions(solver));
    PetscCall(KSPSolve(solver, source, solution));
    PetscCall(KSPGetConvergedReason(solver, &reason));
    PetscCall(VecNorm(solution, NORM_2, &norm));
    if (reason > 0) PetscCall(PetscPrintf(PETSC_COMM_WORLD, "result: %.15e\n", (double)norm));

    PetscCall(KSPDestroy(&solver));
    PetscCall(VecDestroy(&solution));
    PetscCall(VecDestroy(&source));
    PetscCall(MatDestroy(&laplacian));
    return PetscFinalize();
}
