from randsat_ray.cli import main

main()
