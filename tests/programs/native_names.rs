// Spends its time in a trait's method, inlined into a generic function.
mod geometry {
    pub trait Shape {
        fn shrink(&self, by: f64) -> f64;
    }

    pub struct Circle(pub f64);

    impl Shape for Circle {
        #[inline(always)]
        fn shrink(&self, by: f64) -> f64 {
            self.0 / (by + 1.5) / by / by + 1.0 // in the method
        }
    }

    #[inline(never)]
    pub fn fold<S: Shape>(shape: &S, rounds: u64) -> f64 {
        let mut sum = 1.0;
        for _ in 0..rounds {
            sum = shape.shrink(sum); // calls the method
        }
        sum
    }
}

fn main() {
    let rounds: u64 = std::env::args().nth(1).unwrap().parse().unwrap();
    println!("{}", geometry::fold(&geometry::Circle(rounds as f64), rounds));
}
