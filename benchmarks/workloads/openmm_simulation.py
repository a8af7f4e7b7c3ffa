"""Five steps of molecular dynamics in OpenMM: a box of water, with particle mesh Ewald and constraints."""

import openmm
from openmm import app, unit
from parts import print_results


def potential_energy():
    force_field = app.ForceField("tip3p.xml")
    box = app.Modeller(app.Topology(), [])
    box.addSolvent(force_field, boxSize=openmm.Vec3(1.3, 1.3, 1.3) * unit.nanometer)
    system = force_field.createSystem(
        box.topology, nonbondedMethod=app.PME, nonbondedCutoff=0.6 * unit.nanometer, constraints=app.HBonds
    )
    simulation = app.Simulation(
        box.topology,
        system,
        openmm.VerletIntegrator(1 * unit.femtosecond),
        openmm.Platform.getPlatformByName("OpenCL"),
        {"OpenCLPlatformIndex": "0", "DeviceIndex": "0"},  # OpenMM takes a CPU only if it is named
    )
    simulation.context.setPositions(box.positions)
    simulation.step(5)
    energy = simulation.context.getState(getEnergy=True).getPotentialEnergy()
    return f"{energy.value_in_unit(unit.kilojoule_per_mole):.1f}"


if __name__ == "__main__":
    print_results({"energy": potential_energy})
